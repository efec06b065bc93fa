/* What a program means, in long double, so that the rounding errors of f32 and f64 runs can be measured. */
#ifndef SUPPORT_LONG_DOUBLE_H
#define SUPPORT_LONG_DOUBLE_H

#include "loopnest/program.h"

/* The outputs of a program of dense nests, `solve` and `inverse`, whose inputs are buffers of their own types. */
long double **support_evaluate_long(arena *a, const program *p, void *const *inputs);

#endif
