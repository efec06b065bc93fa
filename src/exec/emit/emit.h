/* A program as one C file that needs nothing of hbltile. */
#ifndef EXEC_EMIT_EMIT_H
#define EXEC_EMIT_EMIT_H

#include "exec/device/kind.h"
#include "exec/plan/program_plan.h"

/* The source of `int name(outputs..., inputs...)` for a program without derivatives, tuned for this machine. Of the
 * options, the threads (to tune for) and the schedules count. NULL on failure; a name that C cannot take is one. */
const char *emit_program(arena *a, const program *p, const machine *m, const plan_options *options, const char *name,
                         hbltile_diag *diag);

/* The same with the arrays on a device, which the machine describes: a .cu file, or C that calls OpenCL. */
const char *emit_for_device(arena *a, const program *p, const machine *m, const plan_options *options, device_kind kind,
                            const char *name, hbltile_diag *diag);

/* Adds such a function, but a static one, to a file that has others. The program has only nests and blocks.
 * `plan` gets the plan that the function follows. */
bool emit_routine(c_file *file, const program *p, const machine *m, const plan_options *options, const char *name,
                  program_plan *plan, hbltile_diag *diag);
/* Whether kernels get a grid for this many threads. Other numbers use that of the next smaller one. */
bool emit_has_grid(const program_plan *plan, int threads);
/* The file's routines, after the headers that they need. */
const char *emit_routines_text(const c_file *file);
/* "double *out0, const double *in1", or that without the names. */
const char *emit_parameters(arena *a, const program *p, bool has_names);

#endif
