/* Sparse arrays in .npz archives, as save_npz of SciPy or of the `sparse` package writes them. */
#ifndef IO_SPARSE_NPZ_H
#define IO_SPARSE_NPZ_H

#include "io/coo.h"
#include "io/npy.h"
#include "io/zip.h"

typedef struct {
    int order;
    int64_t shape[NPY_MAX_RANK];
    dtype type; /* of the values, as of a .npy file */
    bool has_pairs;
    /* The rest is the reader's. */
    zip_archive *archive;
    char format[4]; /* SciPy's name for it */
    bool boolean;
    npy_file member;
    arena lists;
} sparse_npz;

bool sparse_npz_is(zip_archive *archive);
/* Reads the shape and the type. It needs sparse_npz_close whatever happens. */
bool sparse_npz_open(sparse_npz *s, zip_archive *archive, hbltile_diag *diag);
/* One of so many equal runs of the entries, which are not canonical. */
bool sparse_npz_read(arena *a, sparse_npz *s, int part, int parts, coo *t, hbltile_diag *diag);
void sparse_npz_close(sparse_npz *s);

#endif
