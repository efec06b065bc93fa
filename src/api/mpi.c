/* Joining and leaving the ranks of an MPI job. */
#include "api/call.h"
#include "api/spread/session.h"
#include "dist/comm.h"

static bool start(arena *scratch, void *rank, hbltile_diag *diag)
{
    (void)scratch;
    const comm *c = comm_start(diag) ? comm_world(diag) : NULL;
    *(int *)rank = c ? c->rank : 0;
    return c;
}

hbltile_status hbltile_mpi_start(int *rank, hbltile_diag *diag)
{
    *rank = 0;
    return api_call(start, rank, diag);
}

static bool agree(arena *scratch, void *callers, hbltile_diag *diag)
{
    (void)scratch;
    *diag = *(const hbltile_diag *)callers;
    comm *c = comm_world(diag);
    if (c && !c->in_job)
        comm_agree(c, diag->status == HBLTILE_OK, diag);
    return diag->status == HBLTILE_OK;
}

hbltile_status hbltile_mpi_agree(hbltile_diag *diag)
{
    return api_call(agree, diag, diag);
}

static bool stop(arena *scratch, void *context, hbltile_diag *diag)
{
    (void)scratch, (void)context;
    sessions_end();
    return comm_stop() || DIAG_FAIL(diag, HBLTILE_SYSTEM, NOWHERE, "this rank is out of step with the others");
}

hbltile_status hbltile_mpi_stop(void)
{
    return api_call(stop, NULL, NULL);
}
