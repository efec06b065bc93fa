/* How a factor's rows travel between the ranks that use them and the one that answers for them. All ranks call each
 * function. The last two do nothing for a process alone. */
#ifndef DECOMPOSE_ROW_ROUTES_H
#define DECOMPOSE_ROW_ROUTES_H

#include "decompose/decomposition.h"
#include "dist/span.h"

/* The factor comes with the ids that this rank uses, which lie in its layer. It gets its block, and the ids in that
 * which only others use. `cuts` has where each block of the layer starts and the last ends, or is NULL for equal ones.
 */
void row_routes_make(cp *d, int mode, span layer, const int64_t *cuts);
/* Adds what the other ranks have of the MTTKRP, their addends too, to the rows that this one owns. */
void row_routes_collect(const cp *d, const cp_factor *f, const row_update *update);
/* Sends the owners' rows to those who use them. */
void row_routes_spread(const cp *d, const cp_factor *f);

#endif
