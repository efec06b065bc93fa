/* Files that the ranks read together. These functions are collective, and the ranks agree. */
#ifndef DIST_FILE_PART_H
#define DIST_FILE_PART_H

#include "dist/comm.h"
#include "io/array_file.h"

/* As array_file_open, but it refuses a pipe. */
bool file_part_open(comm *c, array_file *file, const char *path, const char *name, tns_base asked, hbltile_diag *diag);
/* This rank's share of a sparse file's entries, in the whole shape and not yet canonical. `count` gets that of all. It
 * closes the file. */
bool file_part_read_entries(arena *a, comm *c, array_file *file, int threads, coo *t, int64_t *count,
                            hbltile_diag *diag);

#endif
