/* The tangent of one nest's result, from those of the values that it reads. */
#ifndef AD_RULES_TANGENT_H
#define AD_RULES_TANGENT_H

#include "ad/sensitivity.h"

/* `sources` has the base's tangent, then one for each read. Adds the increments of the result. */
bool tangent_of_nest(const sweep *s, const nest *n, sensitivity *const *sources, increments *sum);

#endif
