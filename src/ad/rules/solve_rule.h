/* Derivatives through solve and inverse. With A x = b, the tangent solves A dx = db - dA x. The adjoint solves the
 * transposed system for b's share, and A gets minus that times x. With V = inverse(A), dV = -V dA V. */
#ifndef AD_RULES_SOLVE_RULE_H
#define AD_RULES_SOLVE_RULE_H

#include "ad/sensitivity.h"

/* As tangent_of_nest, with one source for each argument. */
bool solve_tangent(const sweep *s, const call *c, sensitivity *const *sources, increments *sum);
/* As adjoint_of_nest. */
bool solve_adjoint(const sweep *s, const call *c, sensitivity *of_result, const value *v, increments *sum);

/* The call's loops, as those of a nest that writes its result; and an operand as a reference of that. */
nest solve_as_nest(arena *a, const call *c);
reference solve_reference(arena *a, const call_operand *operand);

#endif
