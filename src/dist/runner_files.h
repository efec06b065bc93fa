/* Where a runner's inputs come from, and where its outputs go. */
#ifndef DIST_RUNNER_FILES_H
#define DIST_RUNNER_FILES_H

#include "dist/runner.h"

/* A box of an input: from its file, or without one its initial value if it is optional, else the numbers that
 * buffer_random gives for the seed. Not collective. */
bool input_load_box(ranks_runner *r, const program_input *input, const char *path, uint64_t seed, const span *box,
                    void *data, hbltile_diag *diag);

/* The paths are numbered as the program's inputs or outputs, and may be NULL. Both are collective. */
bool runner_load(ranks_runner *r, const char *const *paths, uint64_t seed, hbltile_diag *diag);
bool runner_save(ranks_runner *r, const char *const *paths, hbltile_diag *diag);

#endif
