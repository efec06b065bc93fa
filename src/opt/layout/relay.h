/* What the passes that choose layouts share: a copy of an operand, with its axes in the order that a kernel wants. */
#ifndef OPT_LAYOUT_RELAY_H
#define OPT_LAYOUT_RELAY_H

#include "loopnest/builder.h"
#include "machine/machine.h"

enum { RELAY_MIN_USES = 64 }; /* of each element of an operand, that repay its copy in every run */

/* Whether a copy with an axis for each of the reference's loops means the same, and is no larger than its array. */
bool relay_is_possible(const nest *n, int r);
/* The loop along which the reference is contiguous, or -1. */
int relay_contiguous_loop(const nest *n, int r);

/* Adds a copy of what reference `r` reads, and gives the nest that reads it; or `n`, if the array is in that order.
 * The copy has an axis for each of the reference's loops: those of `outer`, then the rest as the other operands'
 * strides order them, and last the `inner_count` loops of `inner`. */
nest *relay_operand(builder *b, const nest *n, int r, loop_set outer, int inner_count, const int *inner,
                    const char *suffix);

/* The time of the nest's first plan, by which a pass compares its rewrites. Infinite if it has none. */
double relay_modelled_seconds(const nest *n, const machine *m, int threads);

#endif
