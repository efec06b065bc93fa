/* What `cp` and `tucker` share: their options, their run, and what they print. */
#ifndef CLI_VERBS_DECOMPOSITION_H
#define CLI_VERBS_DECOMPOSITION_H

#include "command.h"

extern const flag sweeps_flag, tolerance_flag, start_seed_flag, init_flag, page_flag, sweep_threads_flag;

typedef hbltile_status decomposition_opener(hbltile_cp **handle, const char *path, const hbltile_options *options,
                                            hbltile_diag *diag);
/* Gives the exit status. */
int decomposition_run(command *c, decomposition_opener *open);

#endif
