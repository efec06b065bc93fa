/* The derivative of a nest's body by one of its reads. */
#ifndef AD_CHAIN_RULE_H
#define AD_CHAIN_RULE_H

#include "loopnest/tape.h"

/* The operations of a tape as expressions, with equal parts shared. */
const expr **chain_rule_expressions(arena *a, const tape *t);

/* weight * d(body) / d(operation `read`), or NULL if the body does not vary with it. `computed[k]` is any expression
 * for the value of operation k. */
const expr *chain_rule(arena *a, const tape *t, const expr *const *computed, int read, const expr *weight);

#endif
