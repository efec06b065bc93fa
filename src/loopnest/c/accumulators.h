/* C sums into a scalar and stores that; a kernel does better to sum into the array itself. */
#ifndef LOOPNEST_C_ACCUMULATORS_H
#define LOOPNEST_C_ACCUMULATORS_H

#include "loopnest/c/translate.h"

/* Wherever the steps have `T = start; T += term; C = rest + scale * T` for a scratch T that nothing else uses, makes
 * that `C = rest + scale * start; C += scale * term`. */
void c_remove_accumulators(const storage_table *table, c_step *root);

#endif
