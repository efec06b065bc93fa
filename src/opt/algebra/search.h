/* Decides which arrays are made, and which are written into their users. */
#ifndef OPT_ALGEBRA_SEARCH_H
#define OPT_ALGEBRA_SEARCH_H

#include "opt/algebra/graph.h"

/* Whether the tensor is live and has a definition. */
bool search_is_open(const tensor *t);
/* Whether it is, and that definition can get another recipe. */
bool search_may_plan(const tensor *t);
/* Writes `of` into the definitions of all its users, or of one, and plans them again. A square of a sum is expanded
 * only with `squares`. On failure, the caller rolls back. */
bool search_eliminate(graph *g, tensor *of, tensor *only, bool squares);
/* Eliminates arrays wherever a run of eliminations lowers the cost, until the graph's effort reaches the limit.
 * With `large_only`, runs start only at arrays that are larger than their operands. */
void search_eliminations(graph *g, bool large_only, int64_t effort_limit);

#endif
