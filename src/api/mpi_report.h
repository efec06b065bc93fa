/* The JSON of a run over ranks. */
#ifndef API_MPI_REPORT_H
#define API_MPI_REPORT_H

#include "api/report.h"
#include "dist/runner.h"

/* Adds what each rank moved in the last run, each shared nest beside its bound, and the scalar outputs. `memory_bytes`
 * is the user's limit, or 0. Collective. */
void mpi_report_run(arena *a, const ranks_runner *r, int64_t memory_bytes, json_t *root);
/* What `show --ranks` adds: the mapping of a program that is ready to run, by the model alone. It needs no MPI. */
bool mpi_report_model(arena *a, const program *p, const machine *m, const hbltile_options *o, json_t *root,
                      hbltile_diag *diag);

#endif
