/* The search for a contraction order, for sums of products and for other semirings alike. It is dynamic programming
 * over cells, each a set of the factors. For few factors the cells are all the subsets, which is optimal. For many they
 * are the intervals of a few greedy sequences, as for a chain of matrices. The caller keeps the cells, and prices them.
 */
#ifndef OPT_ORDER_CONTRACTION_H
#define OPT_ORDER_CONTRACTION_H

#include "base/bits.h"
#include "loopnest/nest.h"

enum {
    CONTRACTION_MAX_FACTORS = 64,
    CONTRACTION_MAX_INDICES = 64,
    CONTRACTION_MAX_EXACT = 12,
    CONTRACTION_CELLS = 1 << CONTRACTION_MAX_EXACT
};

typedef uint64_t index_set, factor_set;

typedef struct {
    int factor_count;
    index_set indices[CONTRACTION_MAX_FACTORS]; /* of each factor */
    index_set result;                           /* the indices that are not reduced over */
    const loop *extents;                        /* by index */
    int max_exact;                              /* more factors get a greedy order */
    int64_t *effort;                            /* counts the steps of the greedy searches */

    void *context;
    /* Makes `cell` stand for these factors. False if it needs no parts. */
    bool (*start)(void *context, int cell, factor_set factors);
    /* Offers to make a cell from two finished ones. */
    void (*offer)(void *context, int cell, int left, int right);
    /* The cost of a finished cell of all the factors. No later order that costs more is of use. */
    double (*finish)(void *context, int cell);
    /* NULL, or whether this product exists already. */
    bool (*is_free)(void *context, factor_set factors, index_set open);
} contraction;

/* Gives the cell, below CONTRACTION_CELLS, of all the factors in the best order found. */
int contraction_search(const contraction *c);
/* The same over all subsets, of at most CONTRACTION_MAX_EXACT factors. It calls only `start` and `offer`. */
int contraction_search_exactly(const contraction *c);

double contraction_points(const contraction *c, index_set indices);

#endif
