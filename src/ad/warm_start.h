/* Inside an outer block, the derivative of a fixed point starts from its last solution. */
#ifndef AD_WARM_START_H
#define AD_WARM_START_H

#include "loopnest/program.h"

/* Takes a program whose derivatives are expanded, and gives it back if it has no such place. */
const program *warm_start(arena *a, const program *p);

#endif
