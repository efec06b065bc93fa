/* The derivatives of gathers and scatters. Each is linear, and the transpose of the other; an extreme is linear once it
 * is known which terms reach it. */
#ifndef AD_RULES_PICKING_RULE_H
#define AD_RULES_PICKING_RULE_H

#include "ad/sensitivity.h"
#include "loopnest/picking.h"

bool picking_tangent(const sweep *s, const call *c, sensitivity *const *sources, increments *sum);
/* That of a gather is left among the parts of the sum, so that it is added to the rest in place. */
bool picking_adjoint(const sweep *s, const call *c, sensitivity *of_result, const value *v, increments *sum);
/* Adds such a part to the total, into `result` if that is not NULL. */
bool picking_add_part(const sweep *s, const window_increment *part, const value *result, sensitivity *total);

#endif
