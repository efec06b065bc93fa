#include "ad/algebra.h"

#include <math.h>

#include "loopnest/operations.h"

static bool is_number(const expr *e, double number)
{
    return e->kind == EXPR_NUMBER && e->number == number;
}

const expr *algebra_when(arena *a, const expr *test, const expr *x)
{
    return !x || (x->kind == EXPR_WHEN && x->operand[0] == test) ? x : expr_binary(a, EXPR_WHEN, test, x);
}

/* The mark is the node's number, which a comparison has no other use for, and which copies keep. */
const expr *algebra_selection(arena *a, expr_kind comparison, const expr *x, const expr *y)
{
    return ARENA_COPY(a, (&(expr){.kind = comparison, .number = 1, .operand = {x, y}}), 1);
}

bool algebra_is_selection(const expr *test)
{
    if (test->kind == EXPR_ABS)
        return algebra_is_selection(test->operand[0]);
    if (test->kind == EXPR_ADD)
        return algebra_is_selection(test->operand[0]) && algebra_is_selection(test->operand[1]);
    return expr_has(test->kind, OP_COMPARISON) && test->number == 1;
}

static const expr *add_tested(arena *a, const expr *x, const expr *y)
{
    if (x->operand[0] == y->operand[0])
        return algebra_when(a, x->operand[0], algebra_add(a, x->operand[1], y->operand[1]));
    const expr *either =
        expr_binary(a, EXPR_ADD, expr_unary(a, EXPR_ABS, x->operand[0]), expr_unary(a, EXPR_ABS, y->operand[0]));
    return algebra_when(a, either, expr_binary(a, EXPR_ADD, x, y));
}

const expr *algebra_negate(arena *a, const expr *x)
{
    if (!x)
        return NULL;
    if (x->kind == EXPR_WHEN)
        return algebra_when(a, x->operand[0], algebra_negate(a, x->operand[1]));
    if (x->kind == EXPR_NUMBER)
        return expr_number(a, -x->number);
    return x->kind == EXPR_NEGATE ? x->operand[0] : expr_unary(a, EXPR_NEGATE, x);
}

const expr *algebra_add(arena *a, const expr *x, const expr *y)
{
    if (!x || !y)
        return x ? x : y;
    if (x->kind == EXPR_WHEN && y->kind == EXPR_WHEN)
        return add_tested(a, x, y);
    if (x->kind == EXPR_NUMBER && y->kind == EXPR_NUMBER)
        return expr_number(a, x->number + y->number);
    if (y->kind == EXPR_NEGATE)
        return expr_binary(a, EXPR_SUBTRACT, x, y->operand[0]);
    return expr_binary(a, EXPR_ADD, x, y);
}

const expr *algebra_multiply(arena *a, const expr *x, const expr *y)
{
    if (!x || !y)
        return NULL;
    if (x->kind == EXPR_NEGATE)
        return algebra_negate(a, algebra_multiply(a, x->operand[0], y));
    if (y->kind == EXPR_NEGATE)
        return algebra_negate(a, algebra_multiply(a, x, y->operand[0]));
    if (x->kind == EXPR_WHEN)
        return algebra_when(a, x->operand[0], algebra_multiply(a, x->operand[1], y));
    if (y->kind == EXPR_WHEN)
        return algebra_when(a, y->operand[0], algebra_multiply(a, x, y->operand[1]));
    if (y->kind == EXPR_NUMBER)
        return x->kind == EXPR_NUMBER ? expr_number(a, x->number * y->number) : algebra_multiply(a, y, x);
    if (is_number(x, 1))
        return y;
    if (is_number(x, -1))
        return algebra_negate(a, y);
    if (x->kind == EXPR_NUMBER && y->kind == EXPR_MULTIPLY && y->operand[0]->kind == EXPR_NUMBER)
        return algebra_multiply(a, expr_number(a, x->number * y->operand[0]->number), y->operand[1]);
    return expr_binary(a, EXPR_MULTIPLY, x, y);
}

const expr *algebra_divide(arena *a, const expr *x, const expr *divisor)
{
    if (!x || is_number(divisor, 1))
        return x;
    if (x->kind == EXPR_NUMBER && divisor->kind == EXPR_NUMBER)
        return expr_number(a, x->number / divisor->number);
    if (x->kind == EXPR_NEGATE)
        return algebra_negate(a, algebra_divide(a, x->operand[0], divisor));
    if (x->kind == EXPR_WHEN)
        return algebra_when(a, x->operand[0], algebra_divide(a, x->operand[1], divisor));
    return expr_binary(a, EXPR_DIVIDE, x, divisor);
}

const expr *algebra_power(arena *a, const expr *base, double exponent)
{
    if (exponent == 0)
        return expr_number(a, 1);
    return exponent == 1 ? base : expr_binary(a, EXPR_POWER, base, expr_number(a, exponent));
}

static double constant_or_nan(const expr *e)
{
    if (!expr_operand_count(e->kind))
        return e->kind == EXPR_NUMBER ? e->number : NAN;

    const double x = constant_or_nan(e->operand[0]);
    if (isnan(x))
        return x;
    const double y = expr_operand_count(e->kind) == 2 ? constant_or_nan(e->operand[1]) : 0;
    switch (e->kind) {
    case EXPR_NEGATE:
        return -x;
    case EXPR_SQRT:
        return sqrt(x);
    case EXPR_MULTIPLY:
        return x * y;
    case EXPR_DIVIDE:
        return x / y;
    case EXPR_POWER:
        return isnan(y) ? y : pow(x, y);
    default: /* a sum may round very differently in f32 */
        return NAN;
    }
}

bool algebra_constant(const expr *e, double *number)
{
    *number = constant_or_nan(e);
    return isfinite(*number);
}
