/* C sums into a scalar and stores that; a kernel does better to sum into the array itself. */
#ifndef CFRONT_TRANSLATE_ACCUMULATORS_H
#define CFRONT_TRANSLATE_ACCUMULATORS_H

#include "cfront/translate/translate.h"

/* Wherever the steps have `T = start; T += term; C = rest + scale * T` for a scratch T that nothing else uses, makes
 * that `C = rest + scale * start; C += scale * term`. */
void c_remove_accumulators(const storage_table *table, c_step *root);

#endif
