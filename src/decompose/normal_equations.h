/* The matrices that turn a mode's MTTKRP into its new factor. */
#ifndef DECOMPOSE_NORMAL_EQUATIONS_H
#define DECOMPOSE_NORMAL_EQUATIONS_H

#include "base/arena.h"
#include "decompose/mttkrp/row_kernels.h"

typedef struct {
    const row_kernels *kernels;
    int rank;
    int64_t width;
    double *gram; /* the caller's to fill: symmetric, and 1 on the diagonal */
    double *matrices;
    double *spoilt, *root, *inverse, *scratch;
    bool was_singular; /* in any solve so far */
} normal_equations;

enum { NORMAL_EQUATIONS_MATRICES = 6 };

normal_equations normal_equations_new(arena *a, const row_kernels *kernels, int rank);
/* Finds the `root` R with R'R the inverse of gram + shift * I, and the upper triangle of that `inverse`. Gives its
 * trace, or infinity. */
double normal_equations_invert(normal_equations *e, double shift);
/* Makes one or two `matrices`, whose product is diag(before) * (gram + ridge * I)^-1 / diag(after), and returns how
 * many; 0 if the Gram matrix is not finite. A singular one is shifted by little more than its rounding errors, which
 * gives the solution of least norm but for those. */
int normal_equations_solve(normal_equations *e, double ridge, const long double *before, const long double *after);
/* Makes one of `matrices`, which does what Gram-Schmidt would to columns that have these norms and, once normalised,
 * the Gram matrix gram + shift * I. Gives the trace of its inverse; infinity, and no matrix, if it is singular. */
double normal_equations_orthogonalise(normal_equations *e, const double *norms, double shift);

#endif
