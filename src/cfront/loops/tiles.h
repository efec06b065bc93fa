/* Tiles for statements that keep their own code, such as recurrences. There are three kinds: products.h, pivots.h, and
 * skewed.h for the rest. */
#ifndef CFRONT_LOOPS_TILES_H
#define CFRONT_LOOPS_TILES_H

#include "cfront/translate/dependences.h"

/* Skewed sums of indices up to this still fit an `int`. */
enum { C_MAX_NARROW_RANGE = 1 << 20 };

/* Statements of one loop's body that pass scalars to each other, and so stay together. */
typedef struct {
    int first, end;
    bool *is_private; /* for each variable, whether each run has one of its own */
    /* If one of these is set, a run does not do its statement. */
    const struct c_product *merges; /* it takes the product's result for its term */
    const c_access *saves;          /* it copies this element of a pivot */
} c_unit_of_work;

typedef enum { C_CODE_LIST, C_CODE_LOOP, C_CODE_IF, C_CODE_RUN } c_code_kind;
typedef enum { C_IN_ORDER, C_ON_THREADS, C_IN_VECTORS, C_SUMMED_IN_VECTORS } c_loop_mode;

/* The new loops, as plain data. An `if` has its branches as parts. */
typedef struct c_code {
    c_code_kind kind;
    c_loop_mode mode;
    bool has_tiles;                  /* among its parts */
    const char *start, *test, *step; /* the three parts of a loop's header, or a condition */
    const c_unit_of_work *unit;
    const char **counters; /* of the unit's own loops */
    int count;
    struct c_code *parts;
} c_code;

/* It has one of the three kinds. */
typedef struct {
    struct c_product_tiles *products;
    const struct c_pivot_blocks *pivots;
    const c_code *skewed;
    const char *suits; /* where the sizes are symbols, C for whether they suit these loops */
} c_tiles;

/* For the item's statements in `has`. NULL if no order of them has tiles that are likely to gain; with `always`, that
 * they are few is no reason. With `has_lanes`, the loops would run well without tiles too. */
c_tiles *c_tiles_of(const item_order *o, const bool *has, bool always, bool has_lanes);

#endif
