/* Linear programs of one form: maximise objective . x subject to rows . x <= limits and 0 <= x <= upper. */
#ifndef HBL_LP_H
#define HBL_LP_H

#include "base/arena.h"

#include <stdbool.h>

/* Start with the first four members set. */
typedef struct {
    arena *arena;
    int column_count;
    const double *objective;
    const double *upper; /* NULL for no upper limits */
    int row_count;
    struct lp_row {
        const double *coefficients;
        double limit;
    } * rows;
} lp;

typedef struct {
    double *x, *prices; /* a price is a row's dual value */
    bool *column_is_basic, *row_is_basic;
} lp_solution;

/* Copies the coefficients. */
void lp_add_row(lp *p, const double *coefficients, double limit);
/* False if there is no optimum. With `exact_basis`, which needs integer data, the basis is optimal in exact arithmetic;
 * the values are rounded either way. */
bool lp_solve(const lp *p, bool exact_basis, lp_solution *solution);

#endif
