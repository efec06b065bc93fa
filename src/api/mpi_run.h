/* What `run --mpi` shares with the programs on spread arrays. */
#ifndef API_MPI_RUN_H
#define API_MPI_RUN_H

#include "base/text.h"
#include "dist/runner.h"

/* The program, the machine and the options for runner_prepare; NULL on failure. Collective. */
const program *mpi_program_to_run(arena *a, comm *c, const hbltile_program *p, const hbltile_options *o, machine *m,
                                  runner_options *options, hbltile_diag *diag);
/* Adds a line for each thing that the user should be told. `filled` is NULL, or the notice of filling_check. */
void mpi_add_notices(text *notice, const ranks_runner *r, const char *filled);

#endif
