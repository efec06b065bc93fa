/* What a file for a device has in place of the processor's. The code that follows the plan is one text for CUDA and
 * OpenCL, on the functions of runtime_cuda.h or runtime_opencl.h. */
#ifndef EXEC_EMIT_EMIT_DEVICE_H
#define EXEC_EMIT_EMIT_DEVICE_H

#include "exec/emit/emitter.h"

/* Refuses what the file cannot hold, or else writes the plan's kernels. */
bool emit_device_kernels(emitter *e, const char *name, bool trusts_symmetry, hbltile_diag *diag);

void emit_device_fill(emitter *e, const plan_step *step);
/* At the start of a pass of a `for`. */
void emit_device_index(emitter *e, int buffer, const char *value);
void emit_device_view(emitter *e, const plan_step *step);
/* The routine of step s. That of a fixpoint adds the changes to `rounds<s>`. */
void emit_device_routine(emitter *e, int s);

/* The parameters of the file's function, given those of the processor's. */
const char *emit_device_parameters(const emitter *e, const parameter *list, int count);
void emit_device_run(emitter *e, const parameter *list, int count);
/* The end of the first comment, and all that follows it. */
const char *emit_device_text(const emitter *e, const char *name, const parameter *list, int count);

#endif
