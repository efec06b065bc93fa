/* Follows a plan's steps, on buffers that have been given their memory. */
#ifndef EXEC_STEPPER_H
#define EXEC_STEPPER_H

#include "exec/plan/program_plan.h"
#include "exec/reference/reference.h"
#include "exec/sparse/window.h"

/* What one step needs besides its buffers. */
typedef struct {
    kernel_function *function; /* the caller loads it */
    kernel_function **leaves;  /* of a group: room for the table of its leaves' functions */
    const struct hbl_time_tile *tile;
    void **noted; /* of a time tile: its buffers' addresses in each of its passes, and after them */
    const reference_kernel *reference;
    thread_grid grid;
    const struct hbl_call *matrices;
    const struct hbl_window *window;
    const struct hbl_repack *repack;
    const struct hbl_picking *picking;
    struct sparse_step *sparse;
    sparse_window entries; /* of a sparse window */
    double work;           /* roughly in points; of a loop, that of one pass */
    double flops;          /* of a loop, if the stepper counts them: of one pass, without inner loops */
} runner;

typedef struct {
    const program_plan *plan;
    struct device_steps *device; /* NULL, or the buffers are on that; the workspace is always on the host */
    runner *runners;
    int64_t workspace_bytes;
    double work;
    struct running_store *stores;
    int64_t *forward_steps;   /* in the last run */
    int64_t *rounds;          /* in the last run: of the program's fixpoints, then of those of their derivatives */
    struct flop_count *flops; /* NULL unless some block may end early */
    /* The caller sets these. */
    void **addresses; /* one for each buffer */
    char *workspace;
    hbltile_progress *progress; /* or NULL */
    void *progress_context;
} stepper;

stepper stepper_make(arena *a, const program_plan *plan, struct device_steps *device);
/* Frees what its sparse steps hold. A zeroed stepper holds nothing. */
void stepper_release(const stepper *s);
/* On failure the addresses may have changed. */
bool stepper_run(const stepper *s, hbltile_diag *diag);
void stepper_copy(const stepper *s, const array *of, void *to, const void *from);
/* The flops of the last run, over those with every block at its most passes; before a run, 1. */
double stepper_share_of_flops(const stepper *s);

#endif
