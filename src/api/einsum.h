/* The indices of a call to numpy.einsum, by its rules for ellipses, implicit results and broadcasting. */
#ifndef API_EINSUM_H
#define API_EINSUM_H

#include "api/call.h"

typedef struct {
    const char *subscripts;
    int count;
    const int *ranks;
    const int64_t *extents;
    bool sums_ellipsis;
} einsum_call;

/* Adds "inputs", "output" and "extents" to the root, as hbltile_einsum_indices describes them. */
bool einsum_write_indices(arena *a, const einsum_call *call, json_t *root, hbltile_diag *diag);

#endif
