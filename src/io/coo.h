/* Sparse tensors as lists of coordinates and values. */
#ifndef IO_COO_H
#define IO_COO_H

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

enum { COO_MAX_ORDER = 1024, COO_MAX_EXTENT = INT32_MAX };

/* Canonical, if its entries are in row-major order and no two have the same coordinates. A stored value may be 0. */
typedef struct {
    int order;
    int64_t *shape;
    int64_t count;
    int32_t **index; /* index[mode][entry], from 0 */
    double *values;
} coo;

/* With room for the entries, which are zeroed. The shape is copied, or is all zeros if NULL. */
coo coo_new(arena *a, int order, const int64_t *shape, int64_t count);

/* Complex entries as real ones, two for each, with a last mode of length 2 for the parts. `imaginary` has a number for
 * each entry, or is NULL for zeros. */
coo coo_with_parts(arena *a, const coo *t, const double *imaginary);

/* Makes it canonical, in place. Duplicates are added in the order in which they stand. */
void coo_canonicalize(coo *t, int threads);

/* Fills `entries` with the numbers of all entries, sorted by their coordinates in these modes, of which the first is
 * the most significant. Ties keep their order. Some modes may be left out. `shared`, unless NULL, gets for each place
 * how many of the leading modes have the same coordinates as at the place before; 0 at the first. */
void coo_sort(const coo *t, const int *modes, int mode_count, int64_t *entries, uint16_t *shared, int threads);

/* The transpose whose mode m is modes[m] of the tensor. It is canonical if the tensor has no duplicates. */
coo coo_transposed(arena *a, const coo *t, const int *modes, int threads);

#endif
