/* An expansion is an array that is far larger than those it is made from, as the scores of attention are. One that an
 * adjoint reads only after other layers have run is computed again there, so that fusion can keep both in tiles. */
#ifndef OPT_MEMORY_EXPANSIONS_H
#define OPT_MEMORY_EXPANSIONS_H

#include "loopnest/program.h"

/* Gives the program itself if nothing changes. */
const program *expansions_recompute(arena *a, const program *p);

#endif
