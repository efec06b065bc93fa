/* Blocks for loops that update each row from itself and from one pivot row, that of the outermost loop's index, as in
 * Floyd and Warshall's algorithms and in Gaussian elimination.
 *
 * The rows of a block of pivots first go through the block's steps, and each pivot is saved as the other rows would
 * find it. Those are then independent, so threads share them, and each takes all the steps while it is in a cache.
 * Every element gets the same operations on the same values as before. */
#ifndef CFRONT_LOOPS_PIVOTS_H
#define CFRONT_LOOPS_PIVOTS_H

#include "cfront/loops/order.h"

/* What is saved of one variable: a range of columns, or one element if it has no second axis. */
typedef struct {
    const c_variable *variable;
    const char *first, *last;
} c_pivot_store;

/* Its C names the outermost loop's counter as `hbl_step`, and the row as `hbl_row`. */
typedef struct c_pivot_blocks {
    int steps; /* in a block */
    const char *first_step, *last_step, *first_row, *last_row;
    const char *is_early;      /* NULL, or whether the row reads the pivot as it is before the step */
    const bool *is_private;    /* for each variable */
    const bool *reads_pivot;   /* for each access */
    const bool *always_stores; /* for each statement: it may store an unchanged value, which vectors do faster */
    int store_count;
    c_pivot_store *stores;
    const c_code *saves, *update; /* of one step, and of one row in it */
} c_pivot_blocks;

/* NULL unless the loops have that form. */
const c_pivot_blocks *c_pivot_blocks_of(const c_tile_request *request);

#endif
