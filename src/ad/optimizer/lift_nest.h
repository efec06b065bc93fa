/* A nest as a polynomial. */
#ifndef AD_OPTIMIZER_LIFT_NEST_H
#define AD_OPTIMIZER_LIFT_NEST_H

#include "ad/optimizer/graph.h"

/* What the nest's result equals. NULL unless it sums, in one type, over a whole box into a whole array or a diagonal of
 * one, and no infinity is written in it or pads what it reads. `tensors` is by value. */
const polynomial *lift_nest(graph *g, tensor *const *tensors, const nest *n, const tensor *result);

#endif
