/* Exact linear algebra over the rationals. Entries are 64-bit integers; the arithmetic between them is unlimited. */
#ifndef HBL_EXPONENT_MATRIX_H
#define HBL_EXPONENT_MATRIX_H

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

/* A linear map, or the subspace that its rows span. */
typedef struct {
    int rows, columns;
    int64_t *entries;
} matrix;

static inline int64_t *matrix_row(matrix m, int r)
{
    return m.entries + ((ptrdiff_t)r * m.columns);
}

matrix matrix_zero(arena *a, int rows, int columns);
matrix matrix_identity(arena *a, int size);
matrix matrix_stack(arena *a, matrix top, matrix bottom);
bool matrix_equal(matrix m, matrix n);

int matrix_rank(matrix m);
/* The dimension of the image of a subspace. */
int matrix_image_rank(matrix map, matrix subspace);

/* These give a subspace's one basis in reduced echelon form, each row without a common factor and starting positive.
 * They return false if an entry would not fit. */
bool matrix_row_space(arena *a, matrix m, matrix *basis);
bool matrix_kernel(arena *a, matrix m, matrix *basis);
bool matrix_intersection(arena *a, matrix m, matrix n, matrix *basis);

#endif
