/* The algebraic optimizer: the same results, as real numbers, in less time. */
#ifndef AD_OPTIMIZE_H
#define AD_OPTIMIZE_H

#include "loopnest/program.h"

/* Takes a program whose derivatives are expanded, and gives one with the same inputs and outputs, which shares its
 * values and the statements that it keeps. Values may be read after a later one of their array is made, and some may no
 * longer be made at all. Temporaries are kept within `memory_bytes` each where there is a way; 0 sets no limit. */
program *ad_optimize(arena *a, const program *p, int64_t memory_bytes);

#endif
