/* A difference of two elements of one array, as in w[i,j] * (x[i] - x[j]). If each read had a term of its own, the
 * terms would be summed apart, and a large w[i,i], which the difference cancels exactly, would take the digits of the
 * rest. */
#ifndef AD_RULES_DIFFERENCE_H
#define AD_RULES_DIFFERENCE_H

#include "loopnest/tape.h"

/* Whether operation k is one, in a nest that sums over a loop on which it depends. */
bool difference_is_at(const nest *n, const tape *t, int k);
/* The tape with each of those as a read of its own, past the nest's references, so that the chain rule stops there. */
const tape *difference_cut(arena *a, const nest *n, const tape *t);
/* A factor that is 0 where the two elements are the same, and else 1. */
const expr *difference_apart(arena *a, const nest *n, const tape *t, int k);

#endif
