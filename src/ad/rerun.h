/* A sweep sees no earlier pass of a block that it is still in. So that it can go through them, each pass starts by
 * running them again, as a finished block, and takes its state from there. */
#ifndef AD_RERUN_H
#define AD_RERUN_H

#include "ad/expansion.h"

/* A program with the same results, in which the listed `inside` values come from such blocks. Those of a `fixpoint`, of
 * a `reverse` and of a block that one reverses stay as they are. It shares all that it can with the given program. */
const program *rerun_earlier_passes(arena *a, const program *p, value_list insides);

#endif
