/* With the other factors fixed, each row x of a factor has a convex problem of its own: to minimise the cost of its
 * slice's entries, whose models are x times rows of the Khatri-Rao product, plus ridge x^2 / 2. */
#ifndef DECOMPOSE_ENTRYWISE_ROW_PROBLEM_H
#define DECOMPOSE_ENTRYWISE_ROW_PROBLEM_H

#include "decompose/entrywise/loss.h"

/* What the rows of one mode share. */
typedef struct {
    const row_kernels *kernels;
    int rank;
    int64_t width;
    entry_cost cost;
    bool nonnegative;
    /* For a start. Rates take only multiplicative steps, which set nothing to 0, and other rows sample their entries.
     */
    bool roughly;
    const double *ridges;      /* of each component */
    double relaxation;         /* least squares without bounds go so many times the way to their optimum */
    const double *column_sums; /* of the whole Khatri-Rao product, if the entries leave out zeros; else NULL */
    row_product others;
    const double *values;
} row_problems;

/* One thread's. */
typedef struct row_solver row_solver;

row_solver *row_solver_new(arena *a, int64_t width);
/* Takes up the row x, whose entries run from `first` to before `end`. */
void row_solver_begin(row_solver *s, const row_problems *problems, double *x, int64_t first, int64_t end);
/* Moves x towards its optimum. */
void row_solver_step(row_solver *s);
/* Without the ridges. */
double row_solver_cost(row_solver *s);

#endif
