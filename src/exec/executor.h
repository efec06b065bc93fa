/* A program compiled once, to run many times on the caller's buffers. */
#ifndef EXEC_EXECUTOR_H
#define EXEC_EXECUTOR_H

#include "exec/plan/program_plan.h"

struct device;
typedef struct executor executor;

/* Plans a program without derivatives, compiles its kernels or finds them in the cache, and allocates its temporaries.
 * First refuses it if they and its inputs and outputs cannot fit in the machine's memory, so call this before
 * allocating those. The executor lives in the arena, but also needs executor_free. NULL on failure. */
executor *executor_make(arena *a, const program *p, const machine *m, const plan_options *options, hbltile_diag *diag);

/* The same for a device, which the machine describes. `is_constant` is NULL, or says of each input whether its data are
 * the same in all runs. Each operand of a run may then lie on the host or, with CUDA, on that device. */
executor *executor_make_on_device(arena *a, const program *p, const machine *m, const plan_options *options,
                                  const struct device *d, const bool *is_constant, hbltile_diag *diag);
/* Of later runs. One whose outputs are all on the device returns without waiting for them. */
void executor_set_stream(executor *e, void *stream);
/* Of the last run that gave outputs to the host, without the transfers. */
double executor_device_seconds(const executor *e);
/* That it holds between runs, without constants. On a device that includes the copies of the host's operands. */
int64_t executor_bytes(const executor *e);

/* Of the outputs and the inputs that are not optional. */
int64_t executor_operand_bytes(const program *p);
/* "1.5 GiB", for messages. */
const char *executor_size_text(arena *a, int64_t bytes);
/* Whether the program's inputs and outputs, and so many bytes besides, fit in the machine's memory. */
bool executor_check_memory(arena *a, const program *p, const machine *m, int64_t own_bytes, hbltile_diag *diag);

/* inputs[i] and outputs[o] follow the program's lists: dense, row-major, of each array's type. An optional input may be
 * NULL. An input is changed only if it overlaps an output, which costs a copy; outputs do not overlap each other.
 * One call at a time. */
bool executor_run(executor *e, const void *const *inputs, void *const *outputs, hbltile_diag *diag);
void executor_set_progress(executor *e, hbltile_progress *progress, void *context);

/* What the user should be told (no working compiler, a cache that was passed over), or NULL. No final newline. */
const char *executor_notice(const executor *e);
/* In the last run: of the program's fixpoints, or of those of their derivatives. */
int64_t executor_rounds(const executor *e, bool of_derivatives);
/* The flops of the last run, over those with every block at its most passes; before a run, 1. */
double executor_share_of_flops(const executor *e);
/* Of the last run: the passes of the blocks that are counted (see replay.h). */
int64_t executor_forward_steps(const executor *e);
const program_plan *executor_plan(const executor *e);
/* The threads of a run that starts now, on this thread. */
int executor_threads(const executor *e);
/* Freeing NULL does nothing. */
void executor_free(executor *e);

#endif
