#include "ad/rules/chain_rule.h"

#include "ad/algebra.h"
#include "loopnest/operations.h"

#include <math.h>

const expr **chain_rule_expressions(arena *a, const tape *t)
{
    const expr **computed = ARENA_NEW(a, const expr *, t->count);
    expr *nodes = ARENA_NEW(a, expr, t->count);
    for (int k = 0; k < t->count; k++) {
        const operation *op = &t->operations[k];
        nodes[k] = (expr){.kind = op->kind, .number = op->number, .reference = op->reference, .index = op->index};
        for (int side = 0; side < expr_operand_count(op->kind); side++)
            nodes[k].operand[side] = computed[op->operand[side]];
        computed[k] = &nodes[k];
    }
    return computed;
}

/* One operation, seen from the operand `x` that it is differentiated by. */
typedef struct {
    expr_kind kind;
    bool x_is_first;
    const expr *x, *other, *result;
    bool other_is_constant; /* it reads no array */
    range_facts range;      /* of x */
    bool *flattens_norm;
} step;

static const expr *compare_with_zero(arena *a, expr_kind comparison, const expr *x)
{
    return expr_binary(a, comparison, x, expr_number(a, 0));
}

/* Whether x is neither 0 nor infinite. It names no infinity, since the optimizer leaves nests with one alone. */
static const expr *is_ordinary(arena *a, const expr *x)
{
    return algebra_selection(a, EXPR_NOT_EQUAL, expr_binary(a, EXPR_MULTIPLY, expr_number(a, 0.5), x), x);
}

/* For the operations that level off, like 1/x and tanh. Where an exponential has overflowed on its way into one, the
 * slope falls faster than the exponential's own rises. So it is a mask there, and not a 0 to multiply infinity by. */
static const expr *unless_saturated(arena *a, const step *s, const expr *slope)
{
    if (!s->range.overflows)
        return slope;

    /* Those that are not bounded level off at 0, so they have not if they give anything else. */
    const expr *zero = expr_number(a, 0);
    const expr *is_unsaturated = expr_has(s->kind, OP_BOUNDED) ? algebra_selection(a, EXPR_EQUAL, s->x, zero)
                                                               : algebra_selection(a, EXPR_NOT_EQUAL, s->result, zero);
    return algebra_when(a, expr_binary(a, EXPR_ADD, is_ordinary(a, s->x), is_unsaturated), slope);
}

/* The slopes of log and of roots fall no faster than that, so past an overflow they must not be 0, which an earlier
 * statement could take for a mask. This makes their divisor 0 there instead. */
static const expr *zero_if_overflowed(arena *a, const step *s, const expr *divisor)
{
    return s->range.overflows ? expr_binary(a, EXPR_WHEN, is_ordinary(a, divisor), divisor) : divisor;
}

/* Where a sum of squares is 0, any finite slope of its root will do, since the squares' own slopes make that 0. */
static const expr *through_root(arena *a, const step *s, const expr *weight)
{
    const expr *divisor = zero_if_overflowed(a, s, s->result);
    if (s->range.is_squares) {
        divisor = algebra_add(a, divisor, compare_with_zero(a, EXPR_EQUAL, s->result));
        *s->flattens_norm = true;
    }
    return algebra_divide(a, algebra_multiply(a, expr_number(a, 0.5), weight), divisor);
}

static const expr *through_power(arena *a, const step *s, const expr *weight)
{
    if (!s->x_is_first) { /* 0^y is constant for y > 0, so there the logarithm is taken of 1 */
        const expr *base = algebra_add(a, s->other, compare_with_zero(a, EXPR_EQUAL, s->other));
        return algebra_multiply(a, algebra_multiply(a, weight, s->result), expr_unary(a, EXPR_LOG, base));
    }

    if (s->other->kind == EXPR_NUMBER && s->other->number == 0.5 && s->range.is_squares)
        return through_root(a, s, weight);

    const expr *scaled = algebra_multiply(a, weight, s->other);
    if (s->other->kind == EXPR_NUMBER) {
        const double exponent = s->other->number;
        if (exponent == 0)
            return NULL;
        if (exponent < 0) /* a lower power would leave the range sooner than the slope does */
            return unless_saturated(a, s, algebra_divide(a, algebra_multiply(a, scaled, s->result), s->x));
        const expr *base = exponent < 1 ? zero_if_overflowed(a, s, s->x) : s->x;
        return algebra_multiply(a, scaled, algebra_power(a, base, exponent - 1));
    }

    /* x^0 is constant even where 1/x is infinite, so there the exponent stays 0. */
    const expr *has_reciprocal = is_ordinary(a, expr_binary(a, EXPR_DIVIDE, expr_number(a, 1), s->x));
    const expr *step_down = expr_binary(a, EXPR_MAX, compare_with_zero(a, EXPR_NOT_EQUAL, s->other), has_reciprocal);
    return algebra_multiply(a, scaled,
                            expr_binary(a, EXPR_POWER, s->x, expr_binary(a, EXPR_SUBTRACT, s->other, step_down)));
}

/* A tie with a constant has slope 0, as for max(x, 0) at 0. Two variables share a tie, so max(x, x) has slope 1. A NaN
 * is passed on, so it counts as taken. */
static const expr *through_extreme(arena *a, const step *s, const expr *weight)
{
    if (s->other_is_constant)
        return algebra_when(a, algebra_selection(a, EXPR_NOT_EQUAL, s->result, s->other), weight);

    const expr *loses = expr_binary(a, s->kind == EXPR_MAX ? EXPR_LESS : EXPR_GREATER, s->x, s->other);
    const expr *tied = algebra_multiply(a, expr_number(a, 0.5), expr_binary(a, EXPR_EQUAL, s->x, s->other));
    return algebra_when(a, algebra_selection(a, EXPR_EQUAL, loses, expr_number(a, 0)),
                        algebra_multiply(a, weight, expr_binary(a, EXPR_SUBTRACT, expr_number(a, 1), tied)));
}

/* (n / d) * e as n * (e / d), since a divisor that an exponential feeds is about as large as that. In the tail of
 * 1 / (1 + e), n / d underflows long before the slope does. */
static const expr *times_exponential(arena *a, const expr *weight, const expr *e)
{
    if (weight->kind == EXPR_WHEN)
        return algebra_when(a, weight->operand[0], times_exponential(a, weight->operand[1], e));
    if (weight->kind == EXPR_NEGATE)
        return algebra_negate(a, times_exponential(a, weight->operand[0], e));

    const expr *d = weight->kind == EXPR_DIVIDE ? weight->operand[1] : NULL;
    if (d && d->kind == EXPR_ADD && (d->operand[0] == e || d->operand[1] == e))
        return algebra_multiply(a, weight->operand[0], expr_binary(a, EXPR_DIVIDE, e, d));
    return algebra_multiply(a, weight, e);
}

/* The slopes are x / (x^2 + y^2) and -y / (x^2 + y^2). Both are first divided by the larger, or the squares would leave
 * the range long before the slopes do. At the origin they are 0. */
static const expr *through_angle(arena *a, const step *s, const expr *weight)
{
    const expr *larger = expr_binary(a, EXPR_MAX, expr_unary(a, EXPR_ABS, s->x), expr_unary(a, EXPR_ABS, s->other));
    const expr *at_origin = compare_with_zero(a, EXPR_EQUAL, larger), *scale = algebra_add(a, larger, at_origin);
    const expr *own = algebra_divide(a, s->x, scale), *other = algebra_divide(a, s->other, scale);
    const expr *squares =
        algebra_add(a, algebra_add(a, algebra_power(a, own, 2), algebra_power(a, other, 2)), at_origin);
    const expr *slope = algebra_multiply(a, weight, algebra_divide(a, algebra_divide(a, other, squares), scale));
    return unless_saturated(a, s, s->x_is_first ? slope : algebra_negate(a, slope));
}

static const expr *one_plus_square(arena *a, const expr *x)
{
    return algebra_add(a, expr_number(a, 1), algebra_power(a, x, 2));
}

/* Each slope is in a form that keeps its digits in the tails, where one made from the result would cancel. */
static const expr *through_special(arena *a, const step *s, const expr *weight)
{
    const expr *x = s->x;
    switch (s->kind) {
    case EXPR_EXPM1: {
        step like_exp = *s;
        like_exp.result = expr_unary(a, EXPR_EXP, x);
        return unless_saturated(a, &like_exp, algebra_multiply(a, weight, like_exp.result));
    }
    case EXPR_LOG1P:
        return algebra_divide(a, weight, zero_if_overflowed(a, s, algebra_add(a, expr_number(a, 1), x)));
    case EXPR_SIGMOID: {
        const expr *slope = algebra_multiply(a, s->result, expr_unary(a, EXPR_SIGMOID, algebra_negate(a, x)));
        return unless_saturated(a, s, algebra_multiply(a, weight, slope));
    }
    case EXPR_SOFTPLUS:
        return unless_saturated(a, s, algebra_multiply(a, weight, expr_unary(a, EXPR_SIGMOID, x)));
    case EXPR_ERF: {
        const expr *bell = expr_unary(a, EXPR_EXP, algebra_negate(a, algebra_power(a, x, 2)));
        return unless_saturated(a, s,
                                algebra_multiply(a, weight, algebra_multiply(a, expr_number(a, M_2_SQRTPI), bell)));
    }
    case EXPR_SINH:
    case EXPR_COSH:
        return algebra_multiply(a, weight, expr_unary(a, s->kind == EXPR_SINH ? EXPR_COSH : EXPR_SINH, x));
    case EXPR_TAN:
        return algebra_multiply(a, weight, one_plus_square(a, s->result));
    case EXPR_ATAN:
        return unless_saturated(a, s, algebra_divide(a, weight, one_plus_square(a, x)));
    case EXPR_ATAN2:
        return through_angle(a, s, weight);
    default: /* comparisons and whole parts are constant almost everywhere */
        return NULL;
    }
}

static const expr *through(arena *a, const step *s, const expr *weight)
{
    const expr *x = s->x;
    switch (s->kind) {
    case EXPR_NEGATE:
        return algebra_negate(a, weight);
    case EXPR_ABS:
        return algebra_multiply(
            a, weight,
            expr_binary(a, EXPR_SUBTRACT, compare_with_zero(a, EXPR_GREATER, x), compare_with_zero(a, EXPR_LESS, x)));
    case EXPR_SQRT:
        return through_root(a, s, weight);
    case EXPR_EXP:
        return unless_saturated(a, s, times_exponential(a, weight, s->result));
    case EXPR_LOG:
        return algebra_divide(a, weight, zero_if_overflowed(a, s, x));
    case EXPR_TANH: {
        const expr *slope = expr_binary(a, EXPR_SUBTRACT, expr_number(a, 1), algebra_power(a, s->result, 2));
        return unless_saturated(a, s, algebra_multiply(a, weight, slope));
    }
    case EXPR_SIN:
        return algebra_multiply(a, weight, expr_unary(a, EXPR_COS, x));
    case EXPR_COS:
        return algebra_negate(a, algebra_multiply(a, weight, expr_unary(a, EXPR_SIN, x)));
    case EXPR_F64: /* the slope is computed in f64 too */
        return expr_unary(a, EXPR_F64, weight);
    case EXPR_CONJ: /* these three come only from programs that are analysed, for what their nests read and write */
    case EXPR_REAL:
    case EXPR_IMAG:
        return s->kind == EXPR_REAL ? weight : expr_unary(a, s->kind, weight);
    case EXPR_F32:
    case EXPR_ADD:
        return weight;
    case EXPR_SUBTRACT:
        return s->x_is_first ? weight : algebra_negate(a, weight);
    case EXPR_MULTIPLY:
        return algebra_multiply(a, weight, s->other);
    case EXPR_DIVIDE:
        if (s->x_is_first)
            return algebra_divide(a, weight, s->other);
        return unless_saturated(a, s, algebra_negate(a, algebra_divide(a, algebra_multiply(a, weight, s->result), x)));
    case EXPR_POWER:
        return through_power(a, s, weight);
    case EXPR_MAX:
    case EXPR_MIN:
        return through_extreme(a, s, weight);
    case EXPR_WHEN:
        return s->x_is_first ? NULL : algebra_when(a, s->other, weight);
    default:
        return through_special(a, s, weight);
    }
}

const expr *chain_rule(arena *a, const tape *t, const expr *const *computed, const range_facts *of_reads, int read,
                       const expr *weight, bool *flattens_norm)
{
    struct {
        bool varies, reads;
        const expr *weight;
    } *state = arena_alloc(a, (size_t)t->count, sizeof *state);
    for (int k = 0; k < t->count; k++) {
        const operation *op = &t->operations[k];
        state[k].varies = k == read;
        state[k].reads = op->kind == EXPR_READ;
        for (int side = 0; side < expr_operand_count(op->kind); side++) {
            state[k].varies |= state[op->operand[side]].varies;
            state[k].reads |= state[op->operand[side]].reads;
        }
    }

    const range_facts *ranges = ranges_of_tape(a, t, computed, of_reads);
    state[t->count - 1].weight = weight;
    for (int k = t->count - 1; k > read; k--) {
        const operation *op = &t->operations[k];
        int count = expr_operand_count(op->kind);
        for (int side = 0; state[k].weight && side < count; side++) {
            int x = op->operand[side], other = op->operand[count - 1 - side];
            step s = {op->kind,    side == 0,           computed[x], computed[other],
                      computed[k], !state[other].reads, ranges[x],   NULL};
            s.flattens_norm = flattens_norm;
            s.range.overflows |= op->kind == EXPR_EXP && s.range.is_scaled_logit;
            s.range.is_squares &= flattens_norm != NULL;
            if (state[x].varies)
                state[x].weight = algebra_add(a, state[x].weight, through(a, &s, state[k].weight));
        }
    }
    return state[read].weight;
}

/* 1 - tanh(x)^2 = 4 e / (1 + e)^2 with e = exp(-2 |x|). */
const expr *chain_rule_accurate_form(arena *a, const expr *e)
{
    if (e->kind != EXPR_SUBTRACT || e->operand[0]->kind != EXPR_NUMBER || e->operand[0]->number != 1)
        return NULL;
    const expr *square = e->operand[1];
    if (square->kind != EXPR_POWER || square->operand[0]->kind != EXPR_TANH ||
        square->operand[1]->kind != EXPR_NUMBER || square->operand[1]->number != 2)
        return NULL;

    const expr *size = expr_unary(a, EXPR_ABS, square->operand[0]->operand[0]);
    const expr *decay = expr_unary(a, EXPR_EXP, algebra_multiply(a, expr_number(a, -2), size));
    return algebra_divide(a, algebra_multiply(a, expr_number(a, 4), decay),
                          algebra_power(a, algebra_add(a, expr_number(a, 1), decay), 2));
}
