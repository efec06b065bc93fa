/* Derivatives of a fixed point z = G(z, x), in two phases (Christianson, Reverse accumulation and attractive fixed
 * points, 1994). The block runs as it is. Then one more round at its result gives J = dG/dz, and a second fixpoint
 * solves t = b + J t for the tangent, or l = b + J' l for the adjoint. Nothing of the first one's rounds is kept. */
#ifndef AD_RULES_FIXPOINT_RULE_H
#define AD_RULES_FIXPOINT_RULE_H

#include "ad/rules/block_rule.h"

/* As block_differentiate. */
bool fixpoint_differentiate(const sweep *s, const repetition *r, block_derivative *made);

#endif
