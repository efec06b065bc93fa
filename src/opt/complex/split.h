/* Splits complex numbers into pairs of reals. A complex array becomes a real one with a last axis of length 2, which is
 * how C and NumPy store it, so every later pass and every kernel sees reals alone.
 *
 * This comes before the derivatives. Those of the two parts of z are then the parts of dL/dx + i dL/dy, which is the
 * gradient that PyTorch defines, and no rule needs to know of complex numbers. */
#ifndef OPT_COMPLEX_SPLIT_H
#define OPT_COMPLEX_SPLIT_H

#include "loopnest/program.h"

/* Values keep their ids. A program without complex numbers comes back as it is. NULL on failure. */
const program *complex_split(arena *a, const program *p, hbltile_diag *diag);

#endif
