/* Builders of expressions that fold constants, drop factors of 1 and move signs outward. NULL stands for a 0 that is
 * known from the structure, so it cancels even an infinite factor. */
#ifndef AD_ALGEBRA_H
#define AD_ALGEBRA_H

#include "loopnest/nest.h"

const expr *algebra_negate(arena *a, const expr *x);
const expr *algebra_add(arena *a, const expr *x, const expr *y);
const expr *algebra_multiply(arena *a, const expr *x, const expr *y);
/* The others move such a test outward, so that what it turns off stays 0 whatever multiplies it. */
const expr *algebra_when(arena *a, const expr *test, const expr *x);
/* A comparison for a test that only finite or infinite numbers fail, never NaN: a choice of `max`, or a saturation. */
const expr *algebra_selection(arena *a, expr_kind comparison, const expr *x, const expr *y);
/* Whether a test is made of such comparisons. */
bool algebra_is_selection(const expr *test);
/* The divisor, the base and the exponent are not NULL. */
const expr *algebra_divide(arena *a, const expr *x, const expr *divisor);
const expr *algebra_power(arena *a, const expr *base, double exponent);

/* Whether an expression is made of numbers, products, quotients and powers alone, and is finite; if so, its value in
 * double. */
bool algebra_constant(const expr *e, double *number);

#endif
