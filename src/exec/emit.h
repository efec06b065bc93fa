/* A program as one C file that needs nothing of hbltile. */
#ifndef EXEC_EMIT_H
#define EXEC_EMIT_H

#include "exec/program_plan.h"

/* The source of `int name(outputs..., inputs...)` for a program without derivatives, tuned for this machine. Of the
 * options, the threads (to tune for) and the schedules count. NULL on failure; a name that C cannot take is one. */
const char *emit_program(arena *a, const program *p, const machine *m, const plan_options *options, const char *name,
                         hbltile_diag *diag);

#endif
