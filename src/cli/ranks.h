/* A verb under --mpi. All ranks run it, and only the first is heard. */
#ifndef CLI_RANKS_H
#define CLI_RANKS_H

#include "verb.h"

extern const flag mpi_flag;

/* Joins the other ranks if the arguments ask for that. Both give an exit status. */
int ranks_start(const verb *v, int count, char *const *arguments);
/* True too for a process alone. */
bool ranks_is_first(void);
/* Makes any rank's failure that of all, with one message. */
int ranks_stop(int status);

#endif
