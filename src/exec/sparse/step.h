/* Runs a nest with sparse arrays, any number of times. What it works out from their patterns is kept while they stay.
 */
#ifndef EXEC_SPARSE_STEP_H
#define EXEC_SPARSE_STEP_H

#include "codegen/lower/lower.h"
#include "exec/sparse/form.h"

typedef struct sparse_step sparse_step;

/* It lives in the arena, but also needs sparse_step_release. Its lists may take so much memory. */
sparse_step *sparse_step_make(arena *a, const sparse_form *f, int threads, int64_t memory_bytes);
/* arrays[r] is the buffer or the sparse_data of reference r. `base` is that of the nest's base, and may be the
 * result's. Without a function, plain loops run. Threads take equal parts of the points, in a fixed way. */
bool sparse_step_run(sparse_step *s, kernel_function *function, void *const *arrays, const void *base,
                     hbltile_diag *diag);
/* Releasing NULL does nothing. */
void sparse_step_release(sparse_step *s);

#endif
