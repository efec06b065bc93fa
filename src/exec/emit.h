/* A program as one C file that needs nothing of hbltile. */
#ifndef EXEC_EMIT_H
#define EXEC_EMIT_H

#include "exec/program_plan.h"

/* The source of `int name(outputs..., inputs...)` for a program without derivatives, tuned for this machine. Of the
 * options, the threads (to tune for) and the schedules count. NULL on failure; a name that C cannot take is one. */
const char *emit_program(arena *a, const program *p, const machine *m, const plan_options *options, const char *name,
                         hbltile_diag *diag);

/* Adds such a function, but a static one, to a file that has others. The program has only nests and blocks. */
bool emit_routine(c_file *file, const program *p, const machine *m, const plan_options *options, const char *name,
                  hbltile_diag *diag);
/* The file's routines, after the headers that they need. */
const char *emit_routines_text(const c_file *file);
/* "double *, const double *" */
const char *emit_parameter_types(arena *a, const program *p);

#endif
