/* Sparse data in the hands of callers, and in files. */
#ifndef API_SPARSE_H
#define API_SPARSE_H

#include "exec/sparse/data.h"

#include <stdio.h>

struct hbltile_sparse {
    sparse_data data; /* first, so that the handle serves as the array's buffer */
    array array;
    int64_t shape[ARRAY_MAX_RANK];
};

/* Refuses a handle that was made for another shape, type or storage. */
bool sparse_handle_check(const hbltile_sparse *handle, const array *of, hbltile_diag *diag);
/* Gives the data, which is a handle if the array is sparse, these entries. They are canonical and within the shape. */
bool sparse_store_entries(const coo *t, const array *of, void *data, hbltile_diag *diag);
/* As .tns or .npy, whichever suits the path. */
bool sparse_write_either(arena *a, FILE *stream, const char *path, int index_base, const array *of, const void *data,
                         hbltile_diag *diag);

#endif
