/* Statements that the segment argument applies to, as nests whose arrays are classes of words.
 *
 * Each iteration touches the class of its sum and that of each operand. Iterations that touch one class differ by
 * vectors of some subspace, so a segment touches no fewer classes than its projection along that subspace has points.
 * The segment argument then gives the stays, and all but one stay of each class is a reload. */
#ifndef HBL_PROGRAM_PRODUCT_H
#define HBL_PROGRAM_PRODUCT_H

#include "hbl/analysis.h"
#include "hbl/program/ledger.h"

enum { PRODUCT_MAX_OPERANDS = 9 };

typedef struct product {
    const char *name;
    hbl_analysis analysis; /* its first operand is the sum; footprints are upper counts of classes */
    const claim *claims[PRODUCT_MAX_OPERANDS];
    claim_list all_claims;
    const char *rule; /* NULL, or how it differs from one statement as written */

    /* Of a contraction: one statement with a sum and two operands that share no word. Its iterations in a segment are
     * at most `spread` times the root of the three counts' product, and at most uses[j] for each class of operand j. */
    bool is_contraction;
    double spread, uses[3];
    int node;
    int maker[3]; /* the node whose words are all the roots of operand j, or -1 */

    const struct product *twin; /* an earlier one with the same numbers, or NULL */
    segment_argument segments;  /* at the last capacity */
} product;

typedef struct {
    int count;
    product **items;
} product_list;

product_list products_find(ledger *l);
void products_argue(const product_list *all, argument_list *list);
/* The same for the bytes that a rank receives on average, if each runs as many iterations of each statement. */
void products_argue_on_ranks(const product_list *all, int64_t ranks, int64_t memory_bytes, argument_list *list);

/* These follow products_argue. A chain is two contractions of which one reads what the other makes. */
void chains_argue(const product_list *all, argument_list *list);
/* A pool is any number of contractions that share operands. */
void pools_argue(const product_list *all, const ledger *l, argument_list *list);

#endif
