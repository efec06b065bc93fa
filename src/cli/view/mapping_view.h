/* How nests are shared among ranks, for people. */
#ifndef CLI_MAPPING_VIEW_H
#define CLI_MAPPING_VIEW_H

#include <jansson.h>

/* A table of the list "nests" of `run --mpi` or `show --ranks`. */
void mapping_view_print(const json_t *nests);

#endif
