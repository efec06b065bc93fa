/* Kernels reduce only into the type that they compute in, or from f64 into f32. A nest that reduces into any other gets
 * a wide array of its own, which is then stored once. */
#ifndef OPT_STORAGE_ACCUMULATORS_H
#define OPT_STORAGE_ACCUMULATORS_H

#include "loopnest/program.h"

const program *accumulators_widen(arena *a, const program *p);

#endif
