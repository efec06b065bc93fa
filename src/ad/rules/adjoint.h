/* The adjoint of one nest: what its result's adjoint adds to those of the values that it reads. */
#ifndef AD_RULES_ADJOINT_H
#define AD_RULES_ADJOINT_H

#include "ad/sensitivity.h"

/* Adds the increments that `v` gets from a nest that reads it or has it as its base. */
bool adjoint_of_nest(const sweep *s, const nest *n, sensitivity *of_result, const value *v, increments *sum);

#endif
