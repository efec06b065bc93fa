/* Loops that walk down the columns of a matrix many times, as Gram-Schmidt's do, run on a transposed copy of it. */
#ifndef CFRONT_LOOPS_TRANSPOSED_H
#define CFRONT_LOOPS_TRANSPOSED_H

#include "cfront/print.h"

typedef struct {
    const c_variable *variable;
    const char *loads, *stores; /* loops that run `HBL_MOVE(row, column);` */
} c_transpose;

typedef struct {
    int count;
    c_transpose *items;
    shared_loops shared; /* once the loops have the copies */
} c_transposes;

/* For the statements in `has`, in all their loops. None where the sizes are symbols. */
c_transposes c_transposes_of(const item_order *o, const bool *has, bool always);
/* Prints the statements under the node on their copies, and gives C for whether there was memory for those. */
const char *c_print_transposed(const c_printer *p, const c_transposes *copies, const c_node *n, const bool *has);

#endif
