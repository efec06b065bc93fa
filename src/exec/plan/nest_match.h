/* Finds nests that differ only in which arrays they name, so that one plan and one kernel serve them all. */
#ifndef EXEC_PLAN_NEST_MATCH_H
#define EXEC_PLAN_NEST_MATCH_H

#include "loopnest/nest.h"

bool nests_alike(const nest *n, const nest *other);
/* The same for nests that are alike. */
uint64_t nest_likeness(const nest *n);
/* A piece of a nest, as the same piece of one that is alike. */
const nest *nest_piece_of(arena *a, const nest *piece, const nest *alike);

#endif
