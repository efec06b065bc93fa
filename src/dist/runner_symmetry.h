/* The symmetry of inputs that are spread over the ranks. */
#ifndef DIST_RUNNER_SYMMETRY_H
#define DIST_RUNNER_SYMMETRY_H

#include "dist/runner.h"

/* The mean, over the array's group, of the seeded numbers of buffer_random at the images of these subscripts. */
double symmetric_random(const array *of, uint64_t stream, const int64_t *subscripts);
/* As mirror_test_input, on the loaded parts of one input. Collective, and the ranks agree. */
bool runner_test_symmetry(ranks_runner *r, int input, hbltile_diag *diag);

#endif
