/* The C for the operations whose value a compiler could otherwise choose. Each function adds what that C needs to
 * `helpers`, unless it is there, and takes its memory from `a`. */
#ifndef CODEGEN_ARITHMETIC_C_H
#define CODEGEN_ARITHMETIC_C_H

#include "base/text.h"
#include "loopnest/arithmetic.h"

/* A product of scalars or vectors that is rounded before anything is added to it. */
const char *arithmetic_c_product(arena *a, text *helpers, dtype type, const char *x, const char *y);
/* An unrolled power of the base; see arithmetic_unrolls_power. `root` names the square root. */
const char *arithmetic_c_power(arena *a, text *helpers, dtype type, const char *base, double exponent,
                               const char *root);
/* The name of a series on vectors of so many lanes, as in hbl_f32x8_exp. Their type is hbl_f32x8_vector. */
const char *arithmetic_c_series(arena *a, text *helpers, dtype type, int lanes, expr_kind kind);

#endif
