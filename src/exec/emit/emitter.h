/* A file in the making, shared by the code that follows a plan and the code for devices. */
#ifndef EXEC_EMIT_EMITTER_H
#define EXEC_EMIT_EMITTER_H

#include "exec/device/kind.h"
#include "exec/device/routine.h"

typedef struct {
    arena *arena;
    program_plan plan;
    c_file file;
    const char *prefix; /* of the names that are this program's own */
    plan_kernels kernels;
    int grid_count, *grid_steps; /* the first step of each kernel, and then the time tiles */
    bool *moves;                 /* for each buffer, whether its address is a variable */
    const char *symmetry_tests;
    bool uses_lapack, has_fixpoint, tests_declarations, picks;
    /* For a device, `file` has only the host's part. */
    device_kind device;
    const gpu *gpu;
    plan_routines routines;
    c_file device_file;
} emitter;

/* An argument of the file's function. */
typedef struct {
    const char *name, *role;
    const array *array;
    bool constant;
} parameter;

/* An expression for where the buffer lies now. */
const char *emitter_address(const emitter *e, int buffer);
/* One for a scalar's value. Only on the processor can it be assigned to. */
const char *emitter_scalar(const emitter *e, int buffer);
/* Declares the addresses that move, and follows the plan. A failure sets `status` and goes to `end`. */
void emitter_write_steps(emitter *e);

#endif
