/* A plan's steps as kernels for a device, and the launches that run them. The stepper and `emit` both follow these. */
#ifndef EXEC_DEVICE_ROUTINE_H
#define EXEC_DEVICE_ROUTINE_H

#include "exec/plan/program_plan.h"
#include "machine/gpu.h"

typedef struct {
    const char *suffix; /* of the kernel's name, after the routine's */
    int64_t blocks;
    int threads, shared_bytes;
    int64_t round;
} routine_launch;

/* Its kernels all take some of the step's buffers, then the workspace if there is any, and then numbers. */
typedef struct {
    int launch_count;
    routine_launch *launches;
    int array_count;
    int *arrays; /* places among the step's buffers */
    int64_t workspace_bytes;
    int index_count;  /* the numbers are the values of the step's last so many buffers, which are blocks' indices */
    bool takes_round; /* or the one number is the launch's `round` */
    bool
        tests_positions; /* the workspace starts with an int32_t, 0 at first, which is set if one is outside its axis */
    /* Of a fixpoint, whose routine leaves in the workspace what hbl_merge of runtime_fixpoint.h takes. */
    dtype compared;
    double epsilon;
    int source; /* its place among the plan's */
} device_routine;

enum { ROUTINE_COMPARING_BLOCKS = 256, ROUTINE_MAX_ARRAYS = NEST_MAX_REFERENCES };

#define ROUTINE_FILL_NAME "hbl_fill"

/* The kernel of that name takes an array and these numbers. */
typedef struct {
    int64_t blocks;
    int threads;
    int64_t numbers[3]; /* the words to write, the bytes of one, and its bits */
} routine_fill;

typedef struct {
    device_routine *of_step; /* one without launches if the step has no kernel */
    int source_count;
    const char **sources; /* distinct, each a file of its own whose routine is named PLAN_KERNEL_NAME */
    int *first_step;      /* that uses each; -1 for the fill */
    int fill_source;      /* or -1 */
    int64_t workspace_bytes;
    bool *is_read_index; /* by buffer: an index whose value must be on the device too */
} plan_routines;

/* Refuses what a device cannot run. */
bool routines_make(arena *a, const program_plan *plan, const gpu *g, plan_routines *routines, hbltile_diag *diag);
/* Adds the kernels of one of the sources to a file. The name of the fill's is fixed. */
void routines_write(c_file *file, const program_plan *plan, const gpu *g, int first_step, const char *name);
routine_fill routine_fill_of(const gpu *g, const array *of, double number);
/* Whether the step has a routine, if only one without launches. */
bool routine_runs_on_device(const plan_step *step);
/* Whether the step takes its arrays to the host and back. */
bool routine_runs_on_host(const plan_step *step);

#endif
