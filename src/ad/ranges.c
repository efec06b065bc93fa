#include "ad/ranges.h"

#include "ad/conditions.h"
#include "ad/rules/chain_rule.h"
#include "loopnest/draft.h"
#include "loopnest/operations.h"

#include <math.h>

static bool is_negative_number(const expr *e)
{
    return e->kind == EXPR_NUMBER && e->number < 0;
}

/* From whether its operands can. */
static bool operation_overflows(const expr *e, bool first, bool second)
{
    switch (e->kind) {
    case EXPR_EXP:
    case EXPR_EXPM1:
    case EXPR_SINH:
    case EXPR_COSH:
        return true;
    case EXPR_POWER:
        return e->operand[1]->kind != EXPR_NUMBER || (first && !is_negative_number(e->operand[1]));
    case EXPR_DIVIDE:
        return first;
    case EXPR_WHEN:
        return second;
    default:
        return !expr_has(e->kind, OP_BOUNDED) && (first || second);
    }
}

static bool is_positive_number(const expr *e)
{
    return e->kind == EXPR_NUMBER && e->number > 0;
}

static bool operation_is_squares(const expr *e, bool first, bool second)
{
    const expr *x = e->operand[0], *y = e->operand[1];
    switch (e->kind) {
    case EXPR_POWER:
        return is_positive_number(y) && fmod(y->number, 2) == 0;
    case EXPR_ADD:
        return first && second;
    case EXPR_MULTIPLY:
        return x == y || (first && is_positive_number(y)) || (second && is_positive_number(x));
    case EXPR_DIVIDE:
        return first && (second || is_positive_number(y));
    default:
        return false;
    }
}

static range_facts signs_of_operation(const expr *e, range_facts x, range_facts y)
{
    switch (e->kind) {
    case EXPR_NEGATE:
        return (range_facts){.is_nonpositive = x.is_nonnegative, .is_nonnegative = x.is_nonpositive};
    case EXPR_ABS:
    case EXPR_SQRT:
        return (range_facts){.is_nonnegative = true, .is_positive = x.is_positive};
    case EXPR_EXP:
        return (range_facts){.is_nonnegative = true, .peaks_at_1 = x.is_below_maximum};
    case EXPR_SIGMOID:
    case EXPR_SOFTPLUS:
    case EXPR_COSH:
        return (range_facts){.is_nonnegative = true, .is_positive = e->kind == EXPR_COSH};
    case EXPR_ADD: {
        const bool both = x.is_nonnegative && y.is_nonnegative;
        return (range_facts){.is_nonnegative = both, .is_positive = both && (x.is_positive || y.is_positive)};
    }
    case EXPR_SUBTRACT:
        return (range_facts){.is_nonpositive = y.is_maximum, .is_below_maximum = y.is_maximum};
    case EXPR_MULTIPLY:
    case EXPR_DIVIDE:
        return (range_facts){.is_nonnegative = x.is_nonnegative && y.is_nonnegative,
                             .is_nonpositive =
                                 (x.is_nonpositive && y.is_nonnegative) || (x.is_nonnegative && y.is_nonpositive),
                             .is_positive = x.is_positive && y.is_positive && e->kind == EXPR_MULTIPLY,
                             .is_below_maximum = (x.is_below_maximum && y.is_positive) ||
                                                 (x.is_positive && y.is_below_maximum && e->kind == EXPR_MULTIPLY)};
    case EXPR_POWER:
        return (range_facts){.is_nonnegative = x.is_nonnegative, .is_positive = x.is_positive && y.is_positive};
    case EXPR_MAX:
        return (range_facts){.is_nonnegative = x.is_nonnegative || y.is_nonnegative,
                             .is_positive = x.is_positive || y.is_positive};
    default:
        return (range_facts){0};
    }
}

static range_facts range_of_operation(const expr *e, range_facts first, range_facts second)
{
    range_facts range = signs_of_operation(e, first, second);
    range.overflows =
        operation_overflows(e, first.overflows, second.overflows) && !(e->kind == EXPR_EXP && first.is_nonpositive);
    range.overflows |= e->kind == EXPR_LOG && first.is_exponentials && !first.is_positive;
    range.is_exponentials =
        e->kind == EXPR_EXP || (e->kind == EXPR_ADD && first.is_exponentials && second.is_exponentials);
    range.is_squares = operation_is_squares(e, first.is_squares, second.is_squares);
    range.is_nonnegative |= range.is_squares;
    if (e->kind == EXPR_ADD || e->kind == EXPR_SUBTRACT)
        range.is_scaled = first.is_scaled || second.is_scaled;
    range.is_scaled_logit = e->kind == EXPR_SUBTRACT && first.is_scaled && second.is_maximum;
    return range;
}

static bool scales(const tape *t, const operation *op)
{
    const operation *x = &t->operations[op->operand[0]], *y = &t->operations[op->operand[1]];
    const bool by_first = x->kind != EXPR_NUMBER && x->loops != op->loops;
    const bool by_second = y->kind != EXPR_NUMBER && y->loops != op->loops;
    return op->kind == EXPR_MULTIPLY ? by_first != by_second : op->kind == EXPR_DIVIDE && by_second && !by_first;
}

range_facts *ranges_of_tape(arena *a, const tape *t, const expr *const *computed, const range_facts *of_reads)
{
    range_facts *ranges = ARENA_NEW(a, range_facts, t->count);
    for (int k = 0; k < t->count; k++) {
        const operation *op = &t->operations[k];
        const int count = expr_operand_count(op->kind);
        if (op->kind == EXPR_READ)
            ranges[k] = of_reads[op->reference];
        else if (op->kind == EXPR_NUMBER)
            ranges[k] = (range_facts){.is_nonnegative = op->number >= 0,
                                      .is_nonpositive = op->number <= 0,
                                      .is_positive = op->number > 0,
                                      .is_maximum = op->number == -INFINITY};
        else if (count)
            ranges[k] = range_of_operation(computed[k], ranges[op->operand[0]], ranges[op->operand[count - 1]]);
        if (count == 2 && scales(t, op)) {
            ranges[k].is_scaled = true;
            ranges[k].is_scaled_logit =
                ranges[op->operand[0]].is_below_maximum || ranges[op->operand[1]].is_below_maximum;
        }
    }
    return ranges;
}

range_facts ranges_of_result(const nest *n, const range_facts *of_reads)
{
    arena scratch = {0};
    const tape t = tape_of_nest(&scratch, n);
    const range_facts body = ranges_of_tape(&scratch, &t, chain_rule_expressions(&scratch, &t), of_reads)[t.count - 1];
    arena_free(&scratch);
    const range_facts base = of_reads[0];
    const reference *left = &n->references[0];
    const bool overflows = body.overflows || (n->base && base.overflows);
    const bool has_floor = n->base && !base.is_maximum && (base.is_nonnegative || base.is_nonpositive);
    if (n->reduce != REDUCE_SUM || left->value->array->pad != 0)
        return (range_facts){.overflows = overflows, .is_maximum = n->reduce == REDUCE_MAX && !has_floor};

    const bool fills = reference_covers_array(left, n) && conditions_spare_all(n) && !n->stored_count &&
                       nest_box_points(n) && !left->value->array->padded;
    const bool sums = reference_loops(left) != all_loops(n);
    range_facts range = body;
    range.is_positive = fills && (body.is_positive || (sums && body.peaks_at_1));
    range.is_below_maximum &= !sums;
    range.peaks_at_1 &= !sums;
    range.is_scaled &= !sums;
    if (!n->base)
        return range;

    const bool is_nonnegative = range.is_nonnegative && base.is_nonnegative;
    return (range_facts){.overflows = overflows,
                         .is_exponentials = range.is_exponentials && base.is_exponentials,
                         .is_squares = range.is_squares && base.is_squares,
                         .is_nonnegative = is_nonnegative,
                         .is_positive = is_nonnegative && (range.is_positive || (base.is_positive && n->accumulates))};
}
