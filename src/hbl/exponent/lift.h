/* Guesses a rational subspace from its residues. The caller checks the guess. */
#ifndef HBL_EXPONENT_LIFT_H
#define HBL_EXPONENT_LIFT_H

#include "hbl/exponent/matrix.h"

/* A basis in reduced echelon form modulo a prime below 2^62. */
typedef struct {
    matrix basis;
    int64_t prime;
} residue_basis;

/* Quick, but only for an echelon form whose fractions have terms below 2^30. */
bool lift_by_fractions(arena *a, residue_basis v, matrix *basis);
/* The shortest vectors that lie in the subspace modulo both primes. A subspace of rank k has a basis whose entries are
 * near the k-th root of those of its echelon form. Lowers *work, and fails if that runs out. */
bool lift_by_reduction(arena *a, residue_basis first, residue_basis second, int64_t *work, matrix *basis);

#endif
