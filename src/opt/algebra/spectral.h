/* Matrices such as A (x) B + s * I, whose terms are Kronecker products of identities and the same symmetric factors.
 * With A = U diag(a) U' and B = V diag(b) V', the inverse is (U (x) V) diag(1 / (a b + s)) (U (x) V)'. */
#ifndef OPT_ALGEBRA_SPECTRAL_H
#define OPT_ALGEBRA_SPECTRAL_H

#include "opt/algebra/inverse.h"

enum { SPECTRAL_MAX_FACTORS = 8 };

typedef struct {
    polynomial matrix;
    axis_set rows;
    uint8_t twin[ARRAY_MAX_RANK]; /* the column of a row, and the row of a column */
    int count;
    axis_set groups[SPECTRAL_MAX_FACTORS];
    term symmetric[SPECTRAL_MAX_FACTORS]; /* the group's rows, and then their columns */
    double cubes;                         /* the cost of the eigenvectors, in that of solves of order 1 */
} spectrum;

/* Whether the matrix, all of whose axes are rows or columns, has that form. Symmetry must show in the terms, as it does
 * in a Gram matrix. */
bool spectral_find(arena *a, polynomial matrix, axis_set rows, spectrum *s);
/* A term with the matrix's axes. */
bool spectral_inverse(graph *g, const spectrum *s, const inversion *asked, term *inverse);

#endif
