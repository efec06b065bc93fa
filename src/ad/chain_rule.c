#include "ad/chain_rule.h"

#include "ad/algebra.h"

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
} step;

static const expr *compare_with_zero(arena *a, expr_kind comparison, const expr *x)
{
    return expr_binary(a, comparison, x, expr_number(a, 0));
}

static const expr *through_power(arena *a, const step *s, const expr *weight)
{
    if (!s->x_is_first) { /* 0^y is constant for y > 0, so there the logarithm is taken of 1 */
        const expr *base = algebra_add(a, s->other, compare_with_zero(a, EXPR_EQUAL, s->other));
        return algebra_multiply(a, algebra_multiply(a, weight, s->result), expr_unary(a, EXPR_LOG, base));
    }
    const expr *scaled = algebra_multiply(a, weight, s->other);
    if (s->other->kind == EXPR_NUMBER)
        return s->other->number == 0 ? NULL : algebra_multiply(a, scaled, algebra_power(a, s->x, s->other->number - 1));
    /* x^0 is constant even at x = 0, so there the exponent stays 0. */
    const expr *lowered = expr_binary(a, EXPR_SUBTRACT, s->other, compare_with_zero(a, EXPR_NOT_EQUAL, s->other));
    return algebra_multiply(a, scaled, expr_binary(a, EXPR_POWER, s->x, lowered));
}

/* A tie with a constant has slope 0, as for max(x, 0) at 0. Two variables share a tie, so max(x, x) has slope 1. */
static const expr *through_extreme(arena *a, const step *s, const expr *weight)
{
    const expr *compared = s->result->kind == EXPR_READ ? s->result : s->x; /* stored, if `other` is a number */
    const expr *slope = expr_binary(a, s->kind == EXPR_MAX ? EXPR_GREATER : EXPR_LESS, compared, s->other);
    if (!s->other_is_constant)
        slope =
            algebra_add(a, slope, algebra_multiply(a, expr_number(a, 0.5), expr_binary(a, EXPR_EQUAL, s->x, s->other)));
    return algebra_multiply(a, weight, slope);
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
        return algebra_divide(a, algebra_multiply(a, expr_number(a, 0.5), weight), s->result);
    case EXPR_EXP:
        return algebra_multiply(a, weight, s->result);
    case EXPR_LOG:
        return algebra_divide(a, weight, x);
    case EXPR_TANH:
        return algebra_multiply(a, weight,
                                expr_binary(a, EXPR_SUBTRACT, expr_number(a, 1), algebra_power(a, s->result, 2)));
    case EXPR_SIN:
        return algebra_multiply(a, weight, expr_unary(a, EXPR_COS, x));
    case EXPR_COS:
        return algebra_negate(a, algebra_multiply(a, weight, expr_unary(a, EXPR_SIN, x)));
    case EXPR_F64: /* the slope is computed in f64 too */
        return expr_unary(a, EXPR_F64, weight);
    case EXPR_F32:
    case EXPR_ADD:
        return weight;
    case EXPR_SUBTRACT:
        return s->x_is_first ? weight : algebra_negate(a, weight);
    case EXPR_MULTIPLY:
        return algebra_multiply(a, weight, s->other);
    case EXPR_DIVIDE:
        return s->x_is_first ? algebra_divide(a, weight, s->other)
                             : algebra_negate(a, algebra_divide(a, algebra_multiply(a, weight, s->result), x));
    case EXPR_POWER:
        return through_power(a, s, weight);
    case EXPR_MAX:
    case EXPR_MIN:
        return through_extreme(a, s, weight);
    case EXPR_WHEN:
        return s->x_is_first ? NULL : algebra_when(a, s->other, weight);
    default: /* comparisons are constant almost everywhere */
        return NULL;
    }
}

const expr *chain_rule(arena *a, const tape *t, const expr *const *computed, int read, const expr *weight)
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
    state[t->count - 1].weight = weight;
    for (int k = t->count - 1; k > read; k--) {
        const operation *op = &t->operations[k];
        int count = expr_operand_count(op->kind);
        for (int side = 0; state[k].weight && side < count; side++) {
            int x = op->operand[side], other = op->operand[count - 1 - side];
            step s = {op->kind, side == 0, computed[x], computed[other], computed[k], !state[other].reads};
            if (state[x].varies)
                state[x].weight = algebra_add(a, state[x].weight, through(a, &s, state[k].weight));
        }
    }
    return state[read].weight;
}
