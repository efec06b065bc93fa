/* Kernels reduce only into the type that they compute in, or from f64 into f32. A nest that reduces into any other gets
 * a wide array of its own, which is then stored once. */
#ifndef OPT_STORAGE_ACCUMULATORS_H
#define OPT_STORAGE_ACCUMULATORS_H

#include "loopnest/program.h"

/* Rewrites the nests whose reals would round their integers; see loopnest/mixed.h. It comes before the optimizer and
 * the reference, so that all see the same roundings, and the other function relies on it. */
const program *accumulators_keep_integers(arena *a, const program *p);
const program *accumulators_widen(arena *a, const program *p);

#endif
