/* A routine of a C file, which stores to no element that its loops do not write. */
#ifndef CFRONT_ROUTINE_H
#define CFRONT_ROUTINE_H

#include "cfront/file.h"
#include "exec/plan/program_plan.h"

/* Adds the routine to the file, as a static function. It gives 0, or else leaves its inputs as they were.
 * `runs` is the routine's program, or what the optimizer made of it. */
bool c_routine_write(c_file *file, const c_routine *routine, const program *runs, const machine *m,
                     const plan_options *options, hbltile_diag *diag);

#endif
