/* Which points of a max or min reduction attain its result. They share the derivative equally. For a
 * product, a point's share is the product of the other factors, and there is no divisor. */
#ifndef AD_RULES_TIES_H
#define AD_RULES_TIES_H

#include "ad/expansion.h"

typedef struct ties {
    const value *candidates; /* the body at each point; NULL if computing it again gives the same bits */
    const value *extreme;    /* for each element of the result */
    const value *count; /* of the points, and the base, that equal the extreme; in a product, of those that are 0 */
    const value *nonzero_product, *zero_sum; /* see products.c */
} ties;

/* Adds the nests that compute them, once for each reduction. Returns NULL on failure. */
const ties *ties_of(expansion *x, const nest *n);
/* 1 at the tied points, else 0. The draft is draft_of_nest(n). */
const expr *ties_at_point(arena *a, const ties *t, const nest *n, nest *draft);
/* 1 at the elements where the base is tied, else 0. The draft is draft_over_array of the result's shape. */
const expr *ties_at_base(arena *a, const ties *t, const nest *n, nest *draft);
/* The count, but 1 at an element that no point reaches. The draft is the same. */
const expr *ties_divisor(arena *a, const ties *t, const nest *n, nest *draft);

#endif
