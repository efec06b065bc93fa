/* A file of any format that holds an array. Its contents tell the format, so its name does not matter and it may be a
 * pipe. Every message names the file. */
#ifndef IO_ARRAY_FILE_H
#define IO_ARRAY_FILE_H

#include "io/sparse_npz.h"
#include "io/tns.h"

#include <limits.h>

/* Zeroed, it is closed. It must not move while it is open. */
typedef struct {
    bool sparse;
    dtype type;     /* f32 if the file says that its numbers are no wider, else f64 */
    bool has_pairs; /* they are complex; see npy_file.has_pairs and coo_with_parts */
    npy_file dense; /* open and unread, unless the array is sparse */
    tns_file list;  /* of a sparse array: its order and its base, and its text if it has that */
    /* The rest is the reader's. */
    zip_archive archive;
    sparse_npz npz;
    char path[PATH_MAX];
} array_file;

/* Reads the header of a sparse or binary file, and all of a dense text. "x.npz:A" is the array A of that archive; else
 * of several it takes the one called `name`, which may be NULL. It needs array_file_close whatever happens. */
bool array_file_open(array_file *file, const char *path, const char *name, tns_base asked, hbltile_diag *diag);
/* A sparse array's entries, canonical. It closes the file. */
bool array_file_read_entries(arena *a, array_file *file, coo *t, int threads, hbltile_diag *diag);
/* The steps of that, for those who read in parts: as tns_read_part and tns_settle. */
bool array_file_read_part(arena *a, array_file *file, int part, int parts, coo *t, tns_summary *summary, int threads,
                          hbltile_diag *diag);
bool array_file_settle(array_file *file, const tns_summary *whole, coo *t, hbltile_diag *diag);
/* Only the sparse array's base and order, and `sparse` and `type`, stay as they are. */
void array_file_close(array_file *file);

#endif
