/* The distance of a dense tensor from its model, element by element, so that no digits cancel. */
#ifndef DECOMPOSE_DENSE_RESIDUAL_H
#define DECOMPOSE_DENSE_RESIDUAL_H

#include "decompose/decomposition.h"

/* The sum of squares over this rank's box. `scales` multiply the components, whose factors are as they are stored. */
double dense_residual_squares(cp *d, const double *scales);

#endif
