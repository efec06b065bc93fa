/* A runner's inputs and outputs that are sparse, or in .tns files. */
#ifndef DIST_SPARSE_FILES_H
#define DIST_SPARSE_FILES_H

#include "dist/npy_part.h"
#include "dist/runner.h"

/* As input_load_box, if the input or its file is sparse. The file is NULL or open, and all its entries are read. */
bool sparse_load_box(const ranks_runner *r, const program_input *input, array_file *file, uint64_t seed,
                     const span *box, void *data, hbltile_diag *diag);
/* Each rank reads a share of the runner's open file, and sends the entries to their owners. Collective; they agree. */
bool sparse_load_shares(ranks_runner *r, int input, hbltile_diag *diag);
/* Collective; the ranks agree. The part lives in the runner's arena. */
bool sparse_part_to_save(ranks_runner *r, int output, const char *path, saved_part *part, hbltile_diag *diag);

#endif
