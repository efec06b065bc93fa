/* Forward and reverse mode, on demand. A value's adjoint depends on the result and the seed, but not on what the
 * derivative is taken by, so it is built once: the gradients of one loss by many arrays share a single backward sweep.
 * Likewise the tangents of many results, by one array, share a forward sweep. */
#ifndef AD_SWEEP_H
#define AD_SWEEP_H

#include "ad/sensitivity.h"

/* The tangent of `of`, or the adjoint of `by`. Returns NULL on failure. */
const sensitivity *sweep_run(const sweep *asked);

/* A sweep over just the statements that were made from the place `first` until now, such as the copy of a pass. */
sweep sweep_of_pass(const sweep *outer, bool forward, int first);
/* Gives a value from before those statements its tangent, or adds to the adjoint of any value. */
void sweep_seed(const sweep *s, const value *v, sensitivity d);
/* The value's tangent or adjoint, built in `result` if that is given and can hold it. Returns NULL on failure. */
const sensitivity *sweep_find(const sweep *s, const value *v, const value *result);

/* For the rule of a block: the tangent of what it reads, or the adjoint that one of its results passes on. */
sensitivity sweep_known(const sweep *s, const value *v);
/* Whether the value is a result that the sweep differentiates, or was given a seed by sweep_seed. */
bool sweep_ends_at(const sweep *s, const value *v);
/* What the rule has made of a block, in this sweep or one that it is part of; or NULL. */
const struct block_derivative *sweep_derivative_of(const sweep *s, const repetition *r);

#endif
