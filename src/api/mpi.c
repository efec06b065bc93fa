/* Joining and leaving the ranks of an MPI job. */
#include "api/call.h"
#include "dist/comm.h"

hbltile_status hbltile_mpi_start(int *rank, hbltile_diag *diag)
{
    hbltile_diag failure, *said = diag ? diag : &failure;
    const comm *c = comm_start(said) ? comm_world(said) : NULL;
    *rank = c ? c->rank : 0;
    return c ? HBLTILE_OK : said->status;
}

hbltile_status hbltile_mpi_agree(hbltile_diag *diag)
{
    comm *c = comm_world(diag);
    if (c && !c->in_job)
        comm_agree(c, diag->status == HBLTILE_OK, diag);
    return diag->status;
}

hbltile_status hbltile_mpi_stop(void)
{
    return comm_stop() ? HBLTILE_OK : HBLTILE_SYSTEM;
}
