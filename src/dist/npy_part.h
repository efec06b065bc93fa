/* Parts of .npy files, through MPI-IO. */
#ifndef DIST_NPY_PART_H
#define DIST_NPY_PART_H

#include "dist/comm.h"
#include "dist/span.h"
#include "io/npy.h"

/* Refuses a pipe or a device, without opening it. */
bool npy_part_check(const char *path, hbltile_diag *diag);
/* Reads a part, in any order and element type of the file, as f32 or f64. The reader must be open and unread, and not a
 * pipe. Not collective. */
bool npy_part_read(comm *c, const npy_file *file, const span *part, dtype type, void *data, hbltile_diag *diag);

typedef struct {
    const char *path;
    const array *array; /* the whole, f32 or f64 */
    const span *part;   /* this rank's, with steps of 1; NULL if it has none. The ranks' parts cover the array once. */
    const void *data;
    bool is_text; /* the file is then no .npy file: the data is this rank's stretch of it */
    int64_t text_offset, text_bytes;
} saved_part;

/* Replaces no file until all are complete. Collective, with the same paths and arrays on all ranks; they agree. */
bool npy_part_save(comm *c, int count, const saved_part *parts, hbltile_diag *diag);

#endif
