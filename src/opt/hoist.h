/* Loop-invariant code motion: a costly part of a body that has the same value at many points is computed once. */
#ifndef OPT_HOIST_H
#define OPT_HOIST_H

#include "loopnest/program.h"

/* Each such part becomes a nest of its own, just before its user; the optimizer then moves those out of blocks. No
 * rounding changes. Gives the program itself if nothing pays. */
const program *hoist_invariants(arena *a, const program *p);

#endif
