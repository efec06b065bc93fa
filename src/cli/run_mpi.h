/* `run --mpi`. Functions give exit statuses, as in command.h. */
#ifndef CLI_RUN_MPI_H
#define CLI_RUN_MPI_H

#include "command.h"

/* Only one rank has the standard streams, so `-` cannot stand for them. */
int run_refuse_streams(const command *c);
/* Once the program is parsed. */
int run_on_ranks(command *c, long repeat, bool check);
/* The line for a check that has not failed, on ranks or on one machine. */
void run_print_check(FILE *stream, double error, bool as_optimized);

#endif
