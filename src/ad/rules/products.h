/* The derivative of a product reduction by one factor is the product of the others, also where factors are 0. */
#ifndef AD_RULES_PRODUCTS_H
#define AD_RULES_PRODUCTS_H

#include "ad/rules/ties.h"

/* Adds the nests that the rest read, given the factor as an expression of the draft, which is draft_of_nest(n). */
bool products_prepare(expansion *x, const nest *n, const nest *draft, const expr *factor, ties *t);
/* The product of the base and of the factors at all other points. */
const expr *products_without_point(arena *a, const ties *t, const nest *n, nest *draft, const expr *factor);
/* The product of the factors. The draft is draft_over_array of the result's shape. */
const expr *products_without_base(arena *a, const ties *t, nest *draft);

#endif
