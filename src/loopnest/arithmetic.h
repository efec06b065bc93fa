/* The rules of arithmetic that the interpreter and every generator of code share. docs/language.md states them. */
#ifndef LOOPNEST_ARITHMETIC_H
#define LOOPNEST_ARITHMETIC_H

#include "loopnest/operations.h"

/* The most f32 terms that are added one after another before the partial sum moves on to a total of its own. The error
 * of such a chain grows with its length. A contraction gets a longer one, as in a BLAS, because it has an accumulator
 * in nearly every register and no time to spare. */
enum { ARITHMETIC_CHAIN = 32, ARITHMETIC_CONTRACTION_CHAIN = 256 };

/* Whether the operation is a power by a small constant, whole or half, that is computed without `pow`. A negative power
 * is 1 over the positive one, the power 1/2 is a square root, and one above 1 is the product of those by
 * arithmetic_power_part and by the rest. Under a root, the bases -0 and -inf first become 0 and inf, as with `pow`. */
bool arithmetic_unrolls_power(const tape *t, const operation *op);
double arithmetic_power_part(double exponent);
/* Whether the operation multiplies its first operand by itself. */
bool arithmetic_is_square(const tape *t, const operation *op);

/* Whether operation `o` rounds to f32 a sum or difference of two floats, in a nest that computes in f64. The float
 * operation gives the same value, without the conversions. */
bool arithmetic_is_float_sum(const nest *n, const tape *t, int o);

/* What a read outside the array gives, as the array would store it. */
double arithmetic_pad(const array *of);

/* A product is 0 where one of its factors is read outside an array that is padded with 0, whatever the others are. */
typedef struct {
    int count, *reads; /* such factors of one operation, as operations */
    bool masks;        /* it is a product that would not be 0 by itself there, beside an infinity or NaN */
} padded_factors;

/* Whether an operation has such factors if an operand does. A rounding between two products does not end them. */
static inline bool arithmetic_passes_padding(expr_kind kind)
{
    return kind == EXPR_MULTIPLY || kind == EXPR_NEGATE || kind == EXPR_F32 || kind == EXPR_F64;
}

/* Those of each operation of the nest's tape. */
const padded_factors *arithmetic_padded_factors(arena *a, const nest *n, const tape *t);

#endif
