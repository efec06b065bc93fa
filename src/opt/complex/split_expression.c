/* From an expression of the complex statement to its two parts. The language has refused what has no meaning. */
#include "loopnest/operations.h"
#include "opt/complex/pair.h"

#include <math.h>

enum { MAX_MULTIPLIED_POWER = 100 }; /* as in NumPy */
enum { MAX_ORDER_AT_ZERO = 4 };      /* of the derivatives of z^w that are exact where z is 0 */

static pair product_of(splitter *s, pair z, pair w)
{
    const bool repeats = z.re && z.im && w.re && w.im;
    return repeats ? pair_multiply(s->arena, splitter_shortened(s, z), splitter_shortened(s, w))
                   : pair_multiply(s->arena, z, w);
}

static pair quotient_of(splitter *s, pair z, pair w)
{
    const bool repeats = w.re && w.im;
    return repeats ? pair_divide(s, splitter_shortened(s, z), splitter_shortened(s, w)) : pair_divide(s, z, w);
}

static pair function_of(splitter *s, expr_kind kind, pair z)
{
    return pair_function(s, kind, splitter_shortened(s, z));
}

static pair whole_power(splitter *s, pair z, int exponent)
{
    if (exponent == 1)
        return z;
    const pair half = splitter_shortened(s, whole_power(s, z, exponent / 2));
    const pair square = pair_multiply(s->arena, half, half);
    return exponent % 2 ? product_of(s, square, z) : square;
}

static const expr *are_equal(arena *a, pair z, pair w)
{
    z = pair_filled(a, z);
    w = pair_filled(a, w);
    return expr_binary(a, EXPR_MULTIPLY, expr_binary(a, EXPR_EQUAL, z.re, w.re),
                       expr_binary(a, EXPR_EQUAL, z.im, w.im));
}

static const expr *is_false(arena *a, const expr *test)
{
    return expr_binary(a, EXPR_EQUAL, test, expr_number(a, 0));
}

static pair power_of(splitter *s, pair z, pair w)
{
    arena *a = s->arena;
    const pair one = {.re = expr_number(a, 1), .is_complex = true};
    const double exponent = !w.is_complex && w.re->kind == EXPR_NUMBER ? w.re->number : NAN;
    z = splitter_shortened(s, z);
    if (exponent == 0)
        return one;
    if (exponent == 0.5)
        return function_of(s, EXPR_SQRT, z);
    if (exponent == floor(exponent) && fabs(exponent) <= MAX_MULTIPLIED_POWER) {
        /* The reciprocal comes first, since a power may overflow where its reciprocal only underflows. */
        const pair base = exponent < 0 ? quotient_of(s, one, z) : z;
        return whole_power(s, exponent < -1 ? splitter_shortened(s, base) : base, (int)fabs(exponent));
    }

    /* Where z is 0, the logarithm is taken of 1, and the result is 0 raised to the real part of w. */
    w = splitter_shortened(s, w);
    const expr *is_zero = are_equal(a, z, (pair){0});
    const pair logarithm = function_of(s, EXPR_LOG, pair_add(a, z, pair_of_real(is_zero)));
    const pair power = function_of(s, EXPR_EXP, product_of(s, w, logarithm));
    const expr *exponent_re = pair_filled(a, w).re, *zero = expr_number(a, 0);
    const expr *of_zero = expr_binary(a, EXPR_DIVIDE, expr_binary(a, EXPR_LESS_EQUAL, exponent_re, zero),
                                      expr_binary(a, EXPR_GREATER_EQUAL, exponent_re, zero));
    pair at_zero = pair_of_real(of_zero);
    for (int k = 1; k <= s->order && k <= MAX_ORDER_AT_ZERO; k++) { /* z^k is 0 there, but not its kth derivative */
        const expr *is_k = are_equal(a, w, pair_of_real(expr_number(a, k)));
        at_zero = pair_add(a, at_zero, pair_each(a, EXPR_WHEN, whole_power(s, z, k), is_k, true));
    }
    return pair_add(a, pair_each(a, EXPR_WHEN, power, is_false(a, is_zero), true),
                    pair_each(a, EXPR_WHEN, at_zero, is_zero, true));
}

static pair complex_operation(splitter *s, expr_kind kind, pair z, pair w)
{
    arena *a = s->arena;
    switch (kind) {
    case EXPR_NEGATE:
        return pair_negate(a, z);
    case EXPR_CONJ:
        return pair_conjugate(a, z);
    case EXPR_REAL:
        return pair_of_real(pair_filled(a, z).re);
    case EXPR_IMAG:
        return pair_of_real(pair_filled(a, z).im);
    case EXPR_IMAGINARY:
        return pair_times_i(a, z);
    case EXPR_ABS:
        return pair_of_real(pair_size(s, splitter_shortened(s, z)));
    case EXPR_F32:
    case EXPR_F64:
    case EXPR_ROUND:
        return pair_each(a, kind, z, NULL, false);
    case EXPR_ADD:
        return pair_add(a, z, w);
    case EXPR_SUBTRACT:
        return pair_subtract(a, z, w);
    case EXPR_MULTIPLY:
        return product_of(s, z, w);
    case EXPR_DIVIDE:
        return quotient_of(s, z, w);
    case EXPR_POWER:
        return power_of(s, z, w);
    case EXPR_WHEN:
        return pair_each(a, kind, w, z.is_complex ? is_false(a, are_equal(a, z, (pair){0})) : z.re, true);
    case EXPR_EQUAL:
        return pair_of_real(are_equal(a, z, w));
    case EXPR_NOT_EQUAL:
        return pair_of_real(is_false(a, are_equal(a, z, w)));
    default:
        return function_of(s, kind, z);
    }
}

static bool is_squared_size(const expr *e)
{
    return e->kind == EXPR_POWER && e->operand[0]->kind == EXPR_ABS && e->operand[1]->kind == EXPR_NUMBER &&
           e->operand[1]->number == 2;
}

static pair split_operation(splitter *s, const expr *e)
{
    if (is_squared_size(e)) { /* without a root it is faster, and smooth at 0 */
        const pair inner = split_expression(s, e->operand[0]->operand[0]);
        if (inner.is_complex)
            return pair_of_real(pair_squared_size(s->arena, inner));
    }

    const bool has_two = expr_operand_count(e->kind) == 2;
    const pair z = split_expression(s, e->operand[0]), w = has_two ? split_expression(s, e->operand[1]) : (pair){0};
    if (z.is_complex || w.is_complex || expr_has(e->kind, OP_COMPLEX)) {
        const pair made = complex_operation(s, e->kind, z, w);
        const bool is_formula = e->kind == EXPR_ABS || expr_has(e->kind, OP_EXPENSIVE);
        return is_formula && s->order > 1 ? splitter_shortened(s, made) : made;
    }

    expr real = *e;
    real.operand[0] = z.re;
    real.operand[1] = w.re;
    return pair_of_real(ARENA_COPY(s->arena, &real, 1));
}

pair split_expression(splitter *s, const expr *e)
{
    void **slot = table_slot(&s->pairs, &e, sizeof e);
    if (!*slot) {
        const pair made = e->kind == EXPR_READ          ? splitter_read(s, s->draft->references[e->reference])
                          : expr_operand_count(e->kind) ? split_operation(s, e)
                                                        : pair_of_real(e);
        *slot = ARENA_COPY(s->arena, &made, 1);
    }
    return *(pair *)*slot;
}
