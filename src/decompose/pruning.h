/* Which components of a least-squares model to drop, from its Gram matrices alone. */
#ifndef DECOMPOSE_PRUNING_H
#define DECOMPOSE_PRUNING_H

#include "decompose/decomposition.h"

/* Each mode has a Gram matrix of its normalised columns, and a row with their norms as they are stored. */
typedef struct {
    const double *grams, *norms;
    const long double *weights;
} pruned_model;

/* Gives a square matrix for each mode, of the kernels' width, whose first `kept` columns mix the
 * stored columns into those that stay. */
double *pruning_choose(arena *a, const cp *d, pruned_model model, int kept);

#endif
