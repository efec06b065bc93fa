/* C's integers in a nest, whose arithmetic is exact and whose arrays are signed. A nest computes in 64-bit integers if
 * it can, and else in double, so each operation is written out with the wrapping or rounding that C gives it. */
#ifndef CFRONT_TRANSLATE_INTEGERS_H
#define CFRONT_TRANSLATE_INTEGERS_H

#include "cfront/scop/scop.h"

/* Doubles, since a product may pass 2^64. Past 2^53 they only tell that much. */
typedef struct {
    double low, high;
} c_range;

c_range c_range_of_type(const c_type *type);
/* Of an integer expression of the statement: its values, and those of its last operation before that wraps around. */
c_range c_range_of(const scop *s, const c_statement *st, const c_node *n);
c_range c_unwrapped_range(const scop *s, const c_statement *st, const c_node *n);
bool c_range_is_within(c_range part, c_range whole);
bool c_range_fits_double(c_range range);

/* Whether kernels would be slower than the statement's loops, which a compiler gives narrow lanes, and multiplications
 * in place of divisions. Kernels took 1.3 to 50 times as long for such maps, stencils and products. */
bool c_integers_slow_kernels(const scop *s, const c_statement *st);

/* Exact even where the value that is not chosen is NaN. */
const expr *c_choice(arena *a, const expr *test, const expr *then, const expr *otherwise);
const expr *c_truncated(arena *a, const expr *e);
/* The number in `to` that differs from `e` by a multiple of that range's length. NULL if a double cannot find it. */
const expr *c_wrapped(arena *a, const expr *e, c_range values, c_range to);
/* What a real becomes as an `int`. One that does not fit becomes the least, as on x86. */
const expr *c_real_as_int(arena *a, const expr *e);
/* `/`, `%`, a shift by a number, or `&` with a mask of low bits; else NULL. `values` are the left operand's. */
const expr *c_integer_operation(arena *a, const char *sign, const expr *left, c_range values, const expr *right,
                                c_range divisors);

#endif
