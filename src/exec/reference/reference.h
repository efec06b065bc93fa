/* What nests mean, in plain loops. Each operation is rounded to the nest's type, and sums of reals are kept in double.
 * Kernels are checked against this, and it runs the nests that no compiler does. */
#ifndef EXEC_REFERENCE_REFERENCE_H
#define EXEC_REFERENCE_REFERENCE_H

#include "loopnest/program.h"

/* arrays[r] is the buffer of reference r; the result overlaps no read. `base` holds the nest's base, if it has one,
 * and may be the result's buffer. The result does not depend on the threads. False if there is no memory. */
bool reference_run_nest(const nest *n, void *const *arrays, const void *base, int threads);

/* Runs a program without derivatives. inputs[i] and outputs[o] follow the program's lists, and do not overlap; an
 * optional input may be NULL. */
bool reference_run_program(const program *p, const void *const *inputs, void *const *outputs, int threads,
                           hbltile_diag *diag);

/* The most that it holds at once, besides the caller's buffers. */
int64_t reference_program_bytes(arena *a, const program *p);

/* The stages of reference_run_nest, for those who run a nest many times. */
typedef struct reference_kernel reference_kernel;

reference_kernel *reference_prepare(arena *a, const nest *n, int threads);
int64_t reference_workspace_bytes(const nest *n);
/* Combines every point into the result. */
void reference_combine(const reference_kernel *k, void *const *arrays, void *workspace);
/* Sets each point's element to the identity. The kernel is that of a plain_clearing_nest. */
void reference_clear(const reference_kernel *k, void *result);

#endif
