/* ScaLAPACK's factorizations, with the signs and the test of singularity that the language defines. All functions are
 * collective, and give the same hbl_outcome on every rank. The matrices are finite, and the first is overwritten. */
#ifndef DIST_MATRIX_FACTORIZE_H
#define DIST_MATRIX_FACTORIZE_H

#include "dist/matrix/block_cyclic.h"

/* In place. `scales` gets those of all the rows and then all the columns; `pivots` has room for own rows plus a block.
 */
int factorize_lu(arena *scratch, const cyclic_matrix *a, double *scales, int *pivots);
/* Replaces the right-hand sides by the solutions. */
void factorize_solve(const cyclic_matrix *lu, const double *scales, const int *pivots, bool transposed,
                     const cyclic_matrix *sides);

/* Every rank gets all the values. Those of eigh ascend. */
int factorize_eigh(arena *scratch, const cyclic_matrix *a, double *values, const cyclic_matrix *vectors);
int factorize_svd(arena *scratch, const cyclic_matrix *a, const cyclic_matrix *u, double *values,
                  const cyclic_matrix *v);
/* The leading columns of `a` become Q, which has as many as R has rows. */
int factorize_qr(arena *scratch, const cyclic_matrix *a, const cyclic_matrix *r);

/* Sets the threads of the BLAS under ScaLAPACK, and gives the number that it had. */
int factorize_set_threads(const comm *c, int threads);

#endif
