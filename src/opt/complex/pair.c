#include "opt/complex/pair.h"

static bool is_one(const expr *x)
{
    return x->kind == EXPR_NUMBER && x->number == 1;
}

static const expr *negated(arena *a, const expr *x)
{
    if (!x || x->kind == EXPR_NEGATE)
        return x ? x->operand[0] : NULL;
    return x->kind == EXPR_NUMBER ? expr_number(a, -x->number) : expr_unary(a, EXPR_NEGATE, x);
}

static const expr *sum(arena *a, const expr *x, const expr *y)
{
    if (!x || !y)
        return x ? x : y;
    return y->kind == EXPR_NEGATE ? expr_binary(a, EXPR_SUBTRACT, x, y->operand[0]) : expr_binary(a, EXPR_ADD, x, y);
}

/* Signs go outside, where they join the sum. */
static const expr *product(arena *a, const expr *x, const expr *y)
{
    if (!x || !y)
        return NULL;
    if (x->kind == EXPR_NEGATE)
        return negated(a, product(a, x->operand[0], y));
    if (y->kind == EXPR_NEGATE)
        return negated(a, product(a, x, y->operand[0]));
    return is_one(x) ? y : is_one(y) ? x : expr_binary(a, EXPR_MULTIPLY, x, y);
}

pair pair_of_real(const expr *x)
{
    return (pair){.re = x};
}

pair pair_filled(arena *a, pair z)
{
    z.re = z.re ? z.re : expr_number(a, 0);
    z.im = z.im ? z.im : expr_number(a, 0);
    return z;
}

pair pair_negate(arena *a, pair z)
{
    return (pair){negated(a, z.re), negated(a, z.im), z.is_complex, negated(a, z.both)};
}

pair pair_conjugate(arena *a, pair z)
{
    return (pair){z.re, negated(a, z.im), z.is_complex, NULL};
}

pair pair_times_i(arena *a, pair z)
{
    return (pair){negated(a, z.im), z.re, true, NULL};
}

pair pair_add(arena *a, pair z, pair w)
{
    return (pair){sum(a, z.re, w.re), sum(a, z.im, w.im), z.is_complex || w.is_complex,
                  z.both && w.both ? sum(a, z.both, w.both) : NULL};
}

pair pair_subtract(arena *a, pair z, pair w)
{
    return pair_add(a, z, pair_negate(a, w));
}

pair pair_multiply(arena *a, pair z, pair w)
{
    const expr *both = !z.is_complex ? product(a, z.re, w.both) : !w.is_complex ? product(a, z.both, w.re) : NULL;
    return (pair){sum(a, product(a, z.re, w.re), negated(a, product(a, z.im, w.im))),
                  sum(a, product(a, z.re, w.im), product(a, z.im, w.re)), z.is_complex || w.is_complex, both};
}

static const expr *on_part(arena *a, expr_kind kind, const expr *x, const expr *other, bool other_is_first)
{
    if (!x || !other)
        return x ? expr_unary(a, kind, x) : NULL;
    return other_is_first ? expr_binary(a, kind, other, x) : expr_binary(a, kind, x, other);
}

pair pair_each(arena *a, expr_kind kind, pair z, const expr *other, bool other_is_first)
{
    return (pair){on_part(a, kind, z.re, other, other_is_first), on_part(a, kind, z.im, other, other_is_first),
                  z.is_complex, on_part(a, kind, z.both, other, other_is_first)};
}

const expr *pair_squared_size(arena *a, pair z)
{
    const pair squares = pair_each(a, EXPR_POWER, z, expr_number(a, 2), false);
    const expr *total = sum(a, squares.re, squares.im);
    return total ? total : expr_number(a, 0);
}
