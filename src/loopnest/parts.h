/* Parts of a nest's body, for the passes that give one a nest of its own. */
#ifndef LOOPNEST_PARTS_H
#define LOOPNEST_PARTS_H

#include "loopnest/nest.h"

/* Whether the expression, written out in full, has at most so many nodes. Takes no more steps than that. */
bool expr_is_small(const expr *e, int most_nodes);
/* The loops that the part depends on. */
loop_set expr_loops(const nest *n, const expr *e);
/* A copy of the draft with only the constraints that have no other loops than these. */
nest *draft_within(arena *a, const nest *draft, loop_set loops);

#endif
