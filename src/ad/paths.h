/* What lies on the ways from an array to the result that is differentiated by it. The sweeps treat the earlier passes
 * of a block that is still open as constant, which is right only if no such way passes through one. */
#ifndef AD_PATHS_H
#define AD_PATHS_H

#include "ad/expansion.h"

/* Once every statement is in place, since a block's later statements feed its next pass. Refuses a derivative that
 * cannot be taken, and adds a warning for one that passes through an update. */
bool paths_check(expansion *x);

#endif
