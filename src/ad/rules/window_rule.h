/* Derivatives through the calls that move a window. Both are linear, and each is the other's transpose. */
#ifndef AD_RULES_WINDOW_RULE_H
#define AD_RULES_WINDOW_RULE_H

#include "ad/sensitivity.h"

/* As tangent_of_nest, with one source for each argument. */
bool window_tangent(const sweep *s, const call *c, sensitivity *const *sources, increments *sum);
/* As adjoint_of_nest. A window that was read is left among the increments' parts. */
bool window_adjoint(const sweep *s, const call *c, sensitivity *of_result, const value *v, increments *sum);
/* Adds those to the total of the other increments. */
bool window_add_parts(const sweep *s, const increments *sum, const value *v, sensitivity *total);

#endif
