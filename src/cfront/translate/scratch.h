/* Finds the variables that loops use as scratch space. */
#ifndef CFRONT_TRANSLATE_SCRATCH_H
#define CFRONT_TRANSLATE_SCRATCH_H

#include "cfront/translate/dependences.h"

/* Sets o->scratch_of. `is_live` tells, for each variable, whether something may read it after the item. */
void c_scratch_find(item_order *o, const bool *is_live);

/* The elements whose last values this write leaves, and the counters of the pass that leaves them. NULL if it leaves
 * none; and then *is_simple is false if they are not one convex set of one pass. */
isl_basic_set *c_scratch_last(const item_order *o, const scratch *own, const c_access *write, affine *counters,
                              bool *is_simple);

#endif
