/* Inside an outer block, the derivative of a fixed point starts from its last solution. */
#ifndef OPT_WARM_START_H
#define OPT_WARM_START_H

#include "loopnest/program.h"

/* Takes a program whose derivatives are expanded, and gives it back if it has no such place. */
const program *warm_start(arena *a, const program *p);

#endif
