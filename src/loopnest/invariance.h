/* The permutations of a nest's loops that keep its body, or only negate it, given the symmetries of what it reads.
 * Whatever is reported is proved, and keeps the set of packed words that a point reads; some may be missed. */
#ifndef LOOPNEST_INVARIANCE_H
#define LOOPNEST_INVARIANCE_H

#include "loopnest/symmetry.h"
#include "loopnest/table.h"

typedef struct {
    arena *arena;
    const nest *nest;
    const packing **known; /* by reference: the symmetry of its value, or NULL */
    loop_set movable;      /* in no constraint, and on the left, if at all, as the whole of one axis */
    table forms;           /* the numbers of the canonical forms */
    int64_t steps;
} invariance;

/* The list is copied, less the symmetries of references that reach padding. */
invariance invariance_of(arena *a, const nest *n, const packing *const *known);
/* The loop that is the whole subscript and runs over the whole axis, or -1. */
int invariance_loop_on(const nest *n, const reference *r, int axis);

/* 1 or -1 if the body at the permuted point is that times the body; else 0. The permutation's own sign is ignored. */
int invariance_sign(invariance *v, const permutation *loops);
/* Whether the body is 0 at each point that the exchange leaves in place. */
bool invariance_vanishes(invariance *v, const permutation *exchange);

/* Whether the exchange of the result's axes, with its sign, is a symmetry of what the points add up to. The summed
 * loops may be exchanged along with it. */
bool invariance_keeps(invariance *v, const permutation *axes);
/* The symmetry of what the points add up to, or NULL; in `with_base`, that of the result, given the base's. */
const packing *invariance_of_result(invariance *v, const packing *base, const packing **with_base);

#endif
