/* Complex arithmetic as expressions on the parts. The formulas are smooth wherever the function is, with no `abs` or
 * `max` at a point that matters, so their derivatives are the function's. */
#ifndef OPT_COMPLEX_PAIR_H
#define OPT_COMPLEX_PAIR_H

#include "opt/complex/splitter.h"

pair pair_of_real(const expr *x);
/* With the number 0 for each part that is NULL. */
pair pair_filled(arena *a, pair z);

pair pair_negate(arena *a, pair z);
pair pair_conjugate(arena *a, pair z);
pair pair_times_i(arena *a, pair z);
pair pair_add(arena *a, pair z, pair w);
pair pair_subtract(arena *a, pair z, pair w);
pair pair_multiply(arena *a, pair z, pair w);
/* An operation on each part that keeps 0, with `other` as its first operand or its second; NULL if it has one. */
pair pair_each(arena *a, expr_kind kind, pair z, const expr *other, bool other_is_first);
const expr *pair_squared_size(arena *a, pair z);

/* The rest are in pair_functions.c. Nothing on the way overflows or
 * underflows unless the result does, and the branch cuts are C's, on both sides of a signed zero. */
const expr *pair_size(splitter *s, pair z);
pair pair_divide(splitter *s, pair z, pair w);
/* Of a function of one operand. */
pair pair_function(splitter *s, expr_kind kind, pair z);

#endif
