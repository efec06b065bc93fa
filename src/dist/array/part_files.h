/* Between files and the parts of spread arrays, either of which may be dense or sparse. */
#ifndef DIST_ARRAY_PART_FILES_H
#define DIST_ARRAY_PART_FILES_H

#include "dist/array/part.h"
#include "dist/npy_part.h"
#include "io/array_file.h"

/* A box of the array, from its open file. Of a sparse file it reads all. Not collective. */
bool part_read_box(comm *c, array_file *file, const array *of, const span *box, void *data, hbltile_diag *diag);
/* Each rank has a share of the file's entries, from file_part_read_entries. Collective; the ranks agree. */
bool part_take_shares(const array_part *p, const coo *share, const char *path, hbltile_diag *diag);

typedef struct {
    const char *path;
    int index_base;
    int64_t memory_bytes; /* of each rank */
} saving_request;

/* For npy_part_save, in the arena. Collective; the ranks agree. */
bool part_to_save(arena *a, const array_part *p, saving_request request, saved_part *saved, hbltile_diag *diag);

#endif
