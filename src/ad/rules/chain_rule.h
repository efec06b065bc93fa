/* The derivative of a nest's body by one of its reads. */
#ifndef AD_RULES_CHAIN_RULE_H
#define AD_RULES_CHAIN_RULE_H

#include "ad/ranges.h"

/* The operations of a tape as expressions, with equal parts shared. */
const expr **chain_rule_expressions(arena *a, const tape *t);

/* weight * d(body) / d(operation `read`), or NULL if the body does not vary with it. `computed[k]` is any expression
 * for the value of operation k. Given `flattens_norm`, it gives the root of a sum of squares the slope 0 at 0, as abs
 * has, and sets that if it meets one. That must not be differentiated again: the square of a norm would lose its
 * curvature there. */
const expr *chain_rule(arena *a, const tape *t, const expr *const *computed, const range_facts *of_reads, int read,
                       const expr *weight, bool *flattens_norm);

/* The slope of tanh is written as 1 - tanh(x)^2, whose own slopes are accurate near 0, but which is all rounding in the
 * tails. For use once all derivatives are taken: a better form of such a node, or else NULL. */
const expr *chain_rule_accurate_form(arena *a, const expr *e);

#endif
