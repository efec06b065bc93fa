/* The derivative of a nest's body by one of its reads. */
#ifndef AD_CHAIN_RULE_H
#define AD_CHAIN_RULE_H

#include "loopnest/tape.h"

/* The operations of a tape as expressions, with equal parts shared. */
const expr **chain_rule_expressions(arena *a, const tape *t);

/* Whether the expression can be infinite only because an exponential has overflowed. `overflows` says that of the
 * nest's references. */
bool chain_rule_overflows(const expr *e, const bool *overflows);

/* weight * d(body) / d(operation `read`), or NULL if the body does not vary with it. `computed[k]` is any expression
 * for the value of operation k. */
const expr *chain_rule(arena *a, const tape *t, const expr *const *computed, const bool *overflows, int read,
                       const expr *weight);

/* The slope of tanh is written as 1 - tanh(x)^2, whose own slopes are accurate near 0, but which is all rounding in the
 * tails. For use once all derivatives are taken: a better form of such a node, or else NULL. */
const expr *chain_rule_accurate_form(arena *a, const expr *e);

#endif
