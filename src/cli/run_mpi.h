/* `run --mpi`. Functions give exit statuses, as in command.h. */
#ifndef CLI_RUN_MPI_H
#define CLI_RUN_MPI_H

#include "command.h"

/* Only one rank has the standard streams, so `-` cannot stand for them. */
int run_refuse_streams(const command *c);
/* Once the program is parsed. */
int run_on_ranks(command *c, long repeat, bool check);

#endif
