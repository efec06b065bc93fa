#include "loopnest/mixed.h"

#include "loopnest/draft.h"
#include "loopnest/integer_range.h"
#include "loopnest/operations.h"

#include <math.h>

/* f32 holds the sum of two integers below this, and no other integer rounds to one of them. */
static const double MODEST = 0x1p23;

typedef struct {
    bool is_whole;
    bool is_exact;      /* it takes whole numbers to whole numbers */
    number_range range; /* of a whole number; what a real was rounded to counts as 0, having no digits to lose */
} facts;

static bool is_large(const facts *f)
{
    return !(f->range.low > -MODEST && f->range.high < MODEST);
}

static facts facts_of_leaf(const nest *n, const operation *op)
{
    if (op->kind == EXPR_NUMBER)
        return (facts){op->number == floor(op->number), .range = {op->number, op->number}};
    if (op->kind == EXPR_INDEX) {
        const interval reach = nest_box_points(n) ? affine_range(op->index, n) : (interval){0, 0};
        return (facts){true, .range = {(double)reach.low, (double)reach.high}};
    }
    const dtype type = n->references[op->reference].value->array->type;
    return dtype_is_integer(type) ? (facts){true, .range = range_of_type(type)} : (facts){0};
}

/* The division, if the operation is floor(x / y) of whole numbers; else NULL. */
static const operation *whole_division(const tape *t, const operation *op, const facts *known)
{
    const operation *inner = &t->operations[op->operand[0]];
    const bool is = op->kind == EXPR_FLOOR && inner->kind == EXPR_DIVIDE && known[inner->operand[0]].is_whole &&
                    known[inner->operand[1]].is_whole;
    return is ? inner : NULL;
}

static facts facts_of(const nest *n, const tape *t, const operation *op, const facts *known)
{
    const int count = expr_operand_count(op->kind);
    if (!count)
        return facts_of_leaf(n, op);
    const operation *division = whole_division(t, op, known);
    if (division)
        return (facts){
            true, true,
            range_of_operation(EXPR_DIVIDE, known[division->operand[0]].range, known[division->operand[1]].range)};

    const facts *x = &known[op->operand[0]], *y = &known[op->operand[count - 1]];
    const operation *exponent = &t->operations[op->operand[1]];
    const bool keeps_integers = op->kind == EXPR_POWER
                                    ? exponent->kind == EXPR_NUMBER && operation_is_integer_power(exponent->number)
                                    : expr_has(op->kind, OP_EXACT | OP_INTEGRAL);
    if (keeps_integers && y->is_whole && (x->is_whole || op->kind == EXPR_WHEN))
        return (facts){true, true, range_of_operation(op->kind, x->range, y->range)};
    if (expr_has(op->kind, OP_COMPARISON))
        return (facts){true, .range = {0, 1}};
    return (facts){.is_whole = op->kind == EXPR_FLOOR || op->kind == EXPR_ROUND};
}

static const facts *survey(arena *a, const nest *n, const tape *t)
{
    facts *known = ARENA_NEW(a, facts, t->count);
    for (int o = 0; o < t->count; o++)
        known[o] = facts_of(n, t, &t->operations[o], known);
    return known;
}

/* Rounding a large integer only moves a real result by a rounding, unless a difference or a comparison of two follows.
 */
static bool may_cancel(const tape *t, const operation *op, const facts *known)
{
    const bool weighs = op->kind == EXPR_ADD || op->kind == EXPR_SUBTRACT || expr_has(op->kind, OP_COMPARISON);
    const operation *division = expr_operand_count(op->kind) ? whole_division(t, op, known) : NULL;
    return division ? is_large(&known[division->operand[0]])
                    : weighs && is_large(&known[op->operand[0]]) && is_large(&known[op->operand[1]]);
}

static bool has_integers(const nest *n)
{
    for (int r = 0; r < n->reference_count; r++)
        if (dtype_is_integer(n->references[r].value->array->type))
            return true;
    return false;
}

bool mixed_needs_f64(const nest *n)
{
    if (!has_integers(n) || nest_compute_type(n) != DTYPE_F32)
        return false;

    /* A count can pass 2^24, whatever it counts, and so can what a reduction starts from. */
    const dtype stored = n->references[0].value->array->type;
    const bool is_extreme = n->reduce == REDUCE_MAX || n->reduce == REDUCE_MIN;
    if (dtype_is_integer(stored) && (is_extreme ? n->base != NULL : n->accumulates || nest_meeting_loops(n)))
        return true;

    arena scratch = {0};
    const tape t = tape_of_nest(&scratch, n);
    const facts *known = survey(&scratch, n, &t);
    const bool keeps_digits = (stored == DTYPE_I32 || stored == DTYPE_I64) && known[t.body].is_whole;
    bool needs = false;
    for (int o = 0; o < t.count; o++) {
        const operation *op = &t.operations[o];
        const bool grows = known[o].is_exact && !expr_has(op->kind, OP_EXACT);
        needs |= may_cancel(&t, op, known) || (keeps_digits && (grows || is_large(&known[o])));
    }
    arena_free(&scratch);
    return needs;
}

/* The operand of an operation on reals. That of a function is always marked; see tape.h. */
static const expr *as_float(arena *a, const nest *n, const expr *e, bool is_marked)
{
    if (e->kind == EXPR_NUMBER)
        return expr_number(a, (float)e->number);
    const bool is_float = e->kind == EXPR_READ && dtype_bytes(n->references[e->reference].value->array->type) <= 4 &&
                          n->references[e->reference].value->array->type != DTYPE_I32;
    return e->kind == EXPR_F32 || (is_float && !is_marked) ? e : expr_unary(a, EXPR_F32, e);
}

static const expr *written_out(arena *a, const nest *n, const tape *t, int o, const facts *known,
                               const expr *const *made)
{
    const operation *op = &t->operations[o];
    if (op->kind == EXPR_NUMBER)
        return expr_number(a, known[o].is_whole ? op->number : (float)op->number);
    if (op->kind == EXPR_INDEX)
        return expr_index(a, op->index);
    if (op->kind == EXPR_READ)
        return expr_read(a, op->reference);

    const operation *division = whole_division(t, op, known);
    if (division)
        return expr_unary(a, EXPR_FLOOR,
                          expr_binary(a, EXPR_DIVIDE, made[division->operand[0]], made[division->operand[1]]));

    expr own = {.kind = op->kind};
    for (int k = 0; k < expr_operand_count(op->kind); k++) {
        const expr *operand = made[op->operand[k]];
        own.operand[k] = known[o].is_exact ? operand : as_float(a, n, operand, operation_has_narrow_twin(op->kind));
    }
    const expr *e = ARENA_COPY(a, &own, 1);
    return known[o].is_whole || op->kind == EXPR_F32 ? e : expr_unary(a, EXPR_F32, e);
}

const expr *mixed_body_in_f64(arena *a, const nest *n)
{
    const tape t = tape_of_nest(a, n);
    const facts *known = survey(a, n, &t);
    const expr **made = ARENA_NEW(a, const expr *, t.count);
    for (int o = 0; o < t.count; o++)
        made[o] = written_out(a, n, &t, o, known, made);
    return expr_unary(a, EXPR_F64, made[t.body]);
}
