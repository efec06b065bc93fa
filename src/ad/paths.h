/* What lies on the ways from an array to the result that is differentiated by it. The sweeps treat the earlier passes
 * of a block that is still open as constant, which is right only if no such way passes through one. */
#ifndef AD_PATHS_H
#define AD_PATHS_H

#include "ad/expansion.h"

/* A way from one pass into the next. */
typedef struct {
    const derivative *derivative;
    const repetition *block;
    const value *inside; /* what the block carries it in */
} crossing;

/* Once every statement is in place, since a block's later statements feed its next pass. Stops at the first crossing,
 * and otherwise leaves `found` as it is. Refuses a derivative that a `detach` changes from pass to pass; one that
 * meets an update, unless a `through` names the array; and one from which the start or the end of a pass hides a way.
 */
bool paths_check(expansion *x, crossing *found);

#endif
