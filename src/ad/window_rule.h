/* Derivatives through the calls that move a window. Both are linear, and each is the other's transpose. */
#ifndef AD_WINDOW_RULE_H
#define AD_WINDOW_RULE_H

#include "ad/sensitivity.h"

/* As tangent_of_nest, with one source for each argument. */
bool window_tangent(const sweep *s, const call *c, sensitivity *const *sources, increments *sum);
/* As adjoint_of_nest. */
bool window_adjoint(const sweep *s, const call *c, const sensitivity *of_result, const value *v, increments *sum);

#endif
