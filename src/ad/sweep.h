/* Forward and reverse mode, on demand. A value's adjoint depends on the result and the seed, but not on what the
 * derivative is taken by, so it is built once: the gradients of one loss by many arrays share a single backward sweep.
 * Likewise the tangents of many results, by one array, share a forward sweep. */
#ifndef AD_SWEEP_H
#define AD_SWEEP_H

#include "ad/sensitivity.h"

/* The tangent of `of`, or the adjoint of `by`. Returns NULL on failure. */
const sensitivity *sweep_run(const sweep *s);

#endif
