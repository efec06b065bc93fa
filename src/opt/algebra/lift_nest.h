/* A nest as a polynomial. */
#ifndef OPT_ALGEBRA_LIFT_NEST_H
#define OPT_ALGEBRA_LIFT_NEST_H

#include "opt/algebra/graph.h"

/* What the nest's result equals. NULL unless it sums, in one type, over a whole box into a whole array or a diagonal of
 * one, and no infinity is written in it or pads what it reads. `tensors` is by value. */
const polynomial *lift_nest(graph *g, tensor *const *tensors, const nest *n, const tensor *result);

/* For a nest whose left side is shifted or names a part of its array: a recipe that computes the sum as an array of its
 * own, which can be optimized, and then puts that in place. NULL if there is no such sum. */
const recipe *lift_partial_write(graph *g, tensor *const *tensors, const nest *n, const tensor *result);
/* Whether it matters which entries its result has, beyond their values: it then stays as it is written. */
bool nest_makes_pattern(arena *a, const nest *n);

#endif
