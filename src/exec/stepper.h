/* Follows a plan's steps, on buffers that have been given their memory. */
#ifndef EXEC_STEPPER_H
#define EXEC_STEPPER_H

#include "exec/program_plan.h"
#include "exec/reference.h"
#include "exec/sparse/window.h"

/* What one step needs besides its buffers. */
typedef struct {
    kernel_function *function; /* the caller loads it */
    const reference_kernel *reference;
    thread_grid grid;
    const struct hbl_call *matrices;
    const struct hbl_window *window;
    const struct hbl_repack *repack;
    struct sparse_step *sparse;
    sparse_window entries; /* of a sparse window */
    double work;           /* roughly in points; of a loop, that of one pass */
} runner;

typedef struct {
    const program_plan *plan;
    runner *runners;
    int64_t workspace_bytes;
    double work;
    struct running_store *stores;
    int64_t *forward_steps; /* in the last run */
    int64_t *rounds;        /* in the last run: of the program's fixpoints, then of those of their derivatives */
    /* The caller sets these. */
    void **addresses; /* one for each buffer */
    char *workspace;
    hbltile_progress *progress; /* or NULL */
    void *progress_context;
} stepper;

stepper stepper_make(arena *a, const program_plan *plan);
/* Frees what its sparse steps hold. A zeroed stepper holds nothing. */
void stepper_release(const stepper *s);
/* On failure the addresses may have changed. */
bool stepper_run(const stepper *s, hbltile_diag *diag);

#endif
