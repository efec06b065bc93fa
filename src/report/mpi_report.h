/* The JSON of a run over ranks. */
#ifndef REPORT_MPI_REPORT_H
#define REPORT_MPI_REPORT_H

#include "dist/runner.h"
#include "report/forms.h"
#include "report/json.h"

/* Adds what each rank moved in the last run, each shared nest beside its bound, and the scalar outputs. `memory_bytes`
 * is the user's limit, or 0. Collective. */
void mpi_report_run(arena *a, const ranks_runner *r, int64_t memory_bytes, json_t *root);
/* What `show --ranks` adds: the mapping of a program that is ready to run, by the model alone. It needs no MPI. */
bool mpi_report_model(arena *a, const program *p, const machine *m, const settings *o, json_t *root,
                      hbltile_diag *diag);

#endif
