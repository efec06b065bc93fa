#include "loopnest/mixed.h"

#include "loopnest/draft.h"
#include "loopnest/integer_range.h"
#include "loopnest/operations.h"
#include "loopnest/parts.h"
#include "loopnest/support.h"

#include <math.h>

/* Each type holds the sum of two integers below its limit, and no other integer rounds to one of them. */
static const double F32_LIMIT = 0x1p23, F64_LIMIT = 0x1p52;

typedef struct {
    bool is_whole;
    bool reads_reals;
    bool is_exact;      /* it takes whole numbers to whole numbers */
    number_range range; /* of a whole number; what a real was rounded to counts as 0, having no digits to lose */
} facts;

static bool is_large(const facts *f, double limit)
{
    return !(f->range.low > -limit && f->range.high < limit);
}

/* Without a program, all that is known is the type. */
static number_range range_of_value(const program *p, const value *v)
{
    for (int i = 0; p && i < p->input_count; i++)
        if (p->inputs[i].value == v && p->inputs[i].largest > 0 && !v->array->padded)
            return (number_range){-p->inputs[i].largest, p->inputs[i].largest};
    return range_of_type(v->array->type);
}

static facts facts_of_leaf(const program *p, const nest *n, const operation *op)
{
    if (op->kind == EXPR_NUMBER)
        return (facts){op->number == floor(op->number), .range = {op->number, op->number}};
    if (op->kind == EXPR_INDEX) {
        const interval reach = nest_box_points(n) ? affine_range(op->index, n) : (interval){0, 0};
        return (facts){true, .range = {(double)reach.low, (double)reach.high}};
    }
    const value *read = n->references[op->reference].value;
    if (read->array->is_index)
        return (facts){true, true, .range = {0, 2 * (read->array->type == DTYPE_F32 ? F32_LIMIT : F64_LIMIT)}};
    return dtype_is_integer(read->array->type) ? (facts){true, .range = range_of_value(p, read)}
                                               : (facts){.reads_reals = true};
}

/* The division, if the operation is floor(x / y) of whole numbers; else NULL. */
static const operation *whole_division(const tape *t, const operation *op, const facts *known)
{
    const operation *inner = &t->operations[op->operand[0]];
    const bool is = op->kind == EXPR_FLOOR && inner->kind == EXPR_DIVIDE && known[inner->operand[0]].is_whole &&
                    known[inner->operand[1]].is_whole;
    return is ? inner : NULL;
}

static facts facts_of(const tape *t, const operation *op, const facts *known)
{
    const int count = expr_operand_count(op->kind);
    const operation *division = whole_division(t, op, known);
    if (division)
        return (facts){true, .is_exact = true,
                       .range = range_of_operation(EXPR_DIVIDE, known[division->operand[0]].range,
                                                   known[division->operand[1]].range)};

    const facts *x = &known[op->operand[0]], *y = &known[op->operand[count - 1]];
    const operation *exponent = &t->operations[op->operand[1]];
    const bool keeps_integers = op->kind == EXPR_POWER
                                    ? exponent->kind == EXPR_NUMBER && operation_is_integer_power(exponent->number)
                                    : expr_has(op->kind, OP_EXACT | OP_INTEGRAL);
    if (keeps_integers && y->is_whole && (x->is_whole || op->kind == EXPR_WHEN))
        return (facts){true, .is_exact = true, .range = range_of_operation(op->kind, x->range, y->range)};
    if (expr_has(op->kind, OP_COMPARISON))
        return (facts){true, .range = {0, 1}};
    return (facts){.is_whole = op->kind == EXPR_FLOOR || op->kind == EXPR_ROUND};
}

static const facts *survey(arena *a, const program *p, const nest *n, const tape *t)
{
    facts *known = ARENA_NEW(a, facts, t->count);
    for (int o = 0; o < t->count; o++) {
        const operation *op = &t->operations[o];
        known[o] = expr_operand_count(op->kind) ? facts_of(t, op, known) : facts_of_leaf(p, n, op);
        for (int k = 0; k < expr_operand_count(op->kind); k++)
            known[o].reads_reals |= known[op->operand[k]].reads_reals;
    }
    return known;
}

/* Rounding a large integer only moves a real result by a rounding, unless a difference or a comparison of two follows.
 */
static bool may_cancel(const tape *t, const operation *op, const facts *known, double limit)
{
    const bool weighs = op->kind == EXPR_ADD || op->kind == EXPR_SUBTRACT || expr_has(op->kind, OP_COMPARISON);
    const operation *division = expr_operand_count(op->kind) ? whole_division(t, op, known) : NULL;
    return division ? is_large(&known[division->operand[0]], limit)
                    : weighs && is_large(&known[op->operand[0]], limit) && is_large(&known[op->operand[1]], limit);
}

static bool has_integers(const nest *n)
{
    for (int r = 0; r < n->reference_count; r++)
        if (dtype_is_integer(n->references[r].value->array->type))
            return true;
    return false;
}

static bool needs_f64(const program *p, const nest *n)
{
    if (nest_compute_type(n) != DTYPE_F32)
        return false;

    /* A count can pass 2^24, whatever it counts, and so can what a reduction starts from. */
    const dtype stored = n->references[0].value->array->type;
    const bool is_extreme = n->reduce == REDUCE_MAX || n->reduce == REDUCE_MIN;
    if (dtype_is_integer(stored) && (is_extreme ? n->base != NULL : n->accumulates || nest_meeting_loops(n)))
        return true;

    arena scratch = {0};
    const tape t = tape_of_nest(&scratch, n);
    const facts *known = survey(&scratch, p, n, &t);
    const bool keeps_digits = (stored == DTYPE_I32 || stored == DTYPE_I64) && known[t.body].is_whole;
    bool needs = false;
    for (int o = 0; o < t.count; o++) {
        const operation *op = &t.operations[o];
        const bool grows = known[o].is_exact && !expr_has(op->kind, OP_EXACT);
        needs |= may_cancel(&t, op, known, F32_LIMIT) || (keeps_digits && (grows || is_large(&known[o], F32_LIMIT)));
    }
    arena_free(&scratch);
    return needs;
}

static const expr *rebuilt(arena *a, const operation *op, const expr *const *made)
{
    expr own = {op->kind, op->number, op->reference, op->index, {NULL, NULL}};
    for (int k = 0; k < expr_operand_count(op->kind); k++)
        own.operand[k] = made[op->operand[k]];
    return ARENA_COPY(a, &own, 1);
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
    if (!expr_operand_count(op->kind))
        return rebuilt(a, op, made);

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
    const facts *known = survey(a, NULL, n, &t);
    const expr **made = ARENA_NEW(a, const expr *, t.count);
    for (int o = 0; o < t.count; o++)
        made[o] = written_out(a, n, &t, o, known, made);
    return expr_unary(a, EXPR_F64, made[t.body]);
}

static nest *in_wide_enough_type(const builder *b, nest *n)
{
    if (!needs_f64(b->program, n))
        return n;
    nest *copy = nest_copy(b->arena, n);
    copy->body = mixed_body_in_f64(b->arena, n);
    return copy;
}

/* Gives a whole number a nest of its own, and reads that. */
static const expr *set_apart(builder *b, nest *draft, loop_set loops, const expr *e, bool is_truth)
{
    arena *a = b->arena;
    const array *model = draft_array_over(a, draft, loops, NULL, is_truth ? DTYPE_BOOL : DTYPE_I64);
    const char *stem = arena_format(a, "%s_whole", draft->references[0].value->array->name);
    const reference left = {builder_new_temporary(b, model, stem), draft_lone_subscripts(a, loops)};
    nest *part = draft_finish(a, draft_within(a, draft, loops), left, e, 0, NULL);
    if (!part)
        return e;
    part->name = left.value->array->name;
    part->derived = false; /* it is no derivative, even if one reads it */
    builder_add(b, statement_of_nest(in_wide_enough_type(b, part)));
    return draft_read(a, draft, left.value, left.subscripts);
}

/* For each operation, whether it is arithmetic on integers alone that f64 could get wrong. NULL if none is. */
static const bool *find_fragile(arena *a, const tape *t, const facts *known)
{
    bool *is = ARENA_NEW(a, bool, t->count), *is_pure = ARENA_NEW(a, bool, t->count), any = false;
    for (int o = 0; o < t->count; o++) {
        const operation *op = &t->operations[o];
        const operation *division = expr_operand_count(op->kind) ? whole_division(t, op, known) : NULL;
        const operation *source = division ? division : op;
        is_pure[o] = known[o].is_whole && (known[o].is_exact || !expr_operand_count(op->kind));
        is[o] = may_cancel(t, op, known, F64_LIMIT);
        for (int k = 0; k < expr_operand_count(source->kind); k++) {
            is_pure[o] &= is_pure[source->operand[k]];
            is[o] |= is[source->operand[k]];
        }
        is[o] &= is_pure[o];
        any |= is[o];
    }
    return any ? is : NULL;
}

/* Marks the largest parts of the body that are to be apart. With `fragile`, they are those integers. Without, they are
 * all in which reals give whole numbers or a test, so that the rest has integers alone. */
static const bool *choose_parts(arena *a, const tape *t, const facts *known, const bool *fragile)
{
    bool *is_reached = ARENA_NEW(a, bool, t->count), *is_apart = ARENA_NEW(a, bool, t->count);
    is_reached[t->body] = true;
    for (int o = t->body; o >= 0; o--) {
        const operation *op = &t->operations[o];
        is_apart[o] = is_reached[o] && (fragile ? fragile[o] : known[o].reads_reals && !known[o].is_exact);
        const operation *division = expr_operand_count(op->kind) ? whole_division(t, op, known) : NULL;
        op = division ? division : op;
        for (int k = 0; is_reached[o] && !is_apart[o] && k < expr_operand_count(op->kind); k++)
            is_reached[op->operand[k]] = true;
    }
    return is_apart;
}

static nest *with_parts_apart(builder *b, nest *n, const tape *t, const facts *known, const bool *fragile)
{
    arena *a = b->arena;
    const bool *is_apart = choose_parts(a, t, known, fragile), is_wide = nest_compute_type(n) == DTYPE_F64;
    const expr **made = ARENA_NEW(a, const expr *, t->count), **whole = ARENA_NEW(a, const expr *, t->count);
    nest *draft = draft_of_nest(a, n);
    for (int o = 0; o < t->count; o++) {
        const operation *op = &t->operations[o];
        const expr *part = whole[o] = rebuilt(a, op, whole);
        part = !fragile && is_wide ? expr_unary(a, EXPR_F64, part) : part;
        const bool is_truth = expr_has(op->kind, OP_COMPARISON) || !known[o].is_whole;
        made[o] = is_apart[o] ? set_apart(b, draft, op->loops, part, is_truth) : rebuilt(a, op, made);
    }

    nest *rest = draft_finish(a, draft, n->references[0], made[t->body], all_loops(n), NULL);
    if (!rest)
        return n;
    rest->reduce = n->reduce;
    rest->accumulates = n->accumulates;
    rest->base = n->base;
    return rest;
}

nest *mixed_keep_integers(builder *b, nest *n)
{
    if (!has_integers(n) || nest_is_sparse(n) || nest_compute_type(n) == DTYPE_I64)
        return n;

    const tape t = tape_of_nest(b->arena, n);
    const facts *known = survey(b->arena, b->program, n, &t), *body = &known[t.body];
    const bool stores_huge = n->references[0].value->array->type == DTYPE_I64 && body->is_exact && body->reads_reals &&
                             is_large(body, F64_LIMIT);
    const bool *fragile = stores_huge ? NULL : find_fragile(b->arena, &t, known);
    return in_wide_enough_type(b, stores_huge || fragile ? with_parts_apart(b, n, &t, known, fragile) : n);
}
