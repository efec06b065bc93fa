/* A C file with its loops replaced by tuned ones. */
#ifndef CFRONT_REWRITE_H
#define CFRONT_REWRITE_H

#include "cfront/file.h"
#include "exec/plan/program_plan.h"

/* The C of the file's routines, whose programs have been optimized. It is empty if there are none. */
const char *c_rewrite_routines(arena *a, const c_file_plan *file, const program *const *optimized, const machine *m,
                               const plan_options *options, hbltile_diag *diag);
/* The file's own text, with its edits, and last the routines. */
const char *c_rewrite_file(arena *a, const c_file_plan *file, const char *routines);

#endif
