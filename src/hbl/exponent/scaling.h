/* The Brascamp-Lieb constant over the reals. */
#ifndef HBL_EXPONENT_SCALING_H
#define HBL_EXPONENT_SCALING_H

#include "hbl/exponent/matrix.h"

/* The constant must be finite: each map onto, each weight positive, the weights feasible and tight on the whole space.
 * False if the iteration does not converge. */
bool scaling_constant(const matrix *maps, const double *weights, int map_count, double *constant);

#endif
