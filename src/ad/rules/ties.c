/* Ties are found with ==, so the body must give the same bits as when the extreme was taken. Two kernels may differ in
 * precision, in fused multiply-adds and in their exp, and then no point would be tied. So the nest's own result serves
 * only where no such difference can arise. */
#include "ad/rules/ties.h"

#include "ad/algebra.h"
#include "ad/rules/products.h"
#include "loopnest/draft.h"
#include "loopnest/operations.h"

static bool fits_f32(double x)
{
    return (double)(float)x == x;
}

/* Whether the result holds exactly one of the numbers that the body reads or names. */
static bool only_selects(const nest *n, const tape *t)
{
    for (int k = 0; k < t->count; k++) {
        const operation *op = &t->operations[k];
        const array *read = n->references[op->reference].value->array;
        bool exact =
            op->kind == EXPR_NEGATE || op->kind == EXPR_ABS || op->kind == EXPR_MAX || op->kind == EXPR_MIN ||
            (op->kind == EXPR_NUMBER && fits_f32(op->number)) ||
            (op->kind == EXPR_READ && read->type == n->references[0].value->array->type && fits_f32(read->pad));
        if (!exact)
            return false;
    }
    return true;
}

/* A single +, - or * is rounded correctly, so in f64 all kernels agree on it. */
static bool is_reproducible(const tape *t)
{
    int roundings = 0;
    for (int k = 0; k < t->count; k++) {
        const operation *op = &t->operations[k];
        if (op->kind == EXPR_ADD || op->kind == EXPR_SUBTRACT || op->kind == EXPR_MULTIPLY)
            roundings++;
        else if (expr_has(op->kind, OP_EXPENSIVE))
            return false;
    }
    return roundings <= 1;
}

static const expr *candidate(arena *a, const ties *t, const nest *n, nest *draft)
{
    return t->candidates ? draft_read(a, draft, t->candidates, draft_lone_subscripts(a, all_loops(n))) : n->body;
}

/* The losers are masked. If the extreme is NaN, none has lost and none is tied, so each gets a share of 0 / 0. */
static const expr *is_tied(arena *a, const nest *n, const expr *own, const expr *extreme)
{
    const expr *loses = expr_binary(a, n->reduce == REDUCE_MAX ? EXPR_LESS : EXPR_GREATER, own, extreme);
    return algebra_when(a, algebra_selection(a, EXPR_EQUAL, loses, expr_number(a, 0)),
                        expr_binary(a, EXPR_EQUAL, own, extreme));
}

const expr *ties_at_point(arena *a, const ties *t, const nest *n, nest *draft)
{
    const expr *own = candidate(a, t, n, draft);
    if (n->reduce == REDUCE_PRODUCT)
        return products_without_point(a, t, n, draft, own);
    return is_tied(a, n, own, draft_read(a, draft, t->extreme, n->references[0].subscripts));
}

const expr *ties_at_base(arena *a, const ties *t, const nest *n, nest *draft)
{
    if (n->reduce == REDUCE_PRODUCT)
        return products_without_base(a, t, draft);
    affine *subscripts = draft->references[0].subscripts;
    const expr *own = draft_read(a, draft, n->base, subscripts);
    return is_tied(a, n, own, draft_read(a, draft, t->extreme, subscripts));
}

const expr *ties_divisor(arena *a, const ties *t, const nest *n, nest *draft)
{
    if (n->reduce == REDUCE_PRODUCT)
        return expr_number(a, 1);
    affine *subscripts = draft->references[0].subscripts;
    const expr *count = draft_read(a, draft, t->count, subscripts);
    if (n->base || (!n->constraint_count && !n->stored_count && reference_covers_array(&n->references[0], n) &&
                    nest_box_points(n) > 0))
        return count;
    const expr *identity = expr_number(a, reduction_identity(n->reduce));
    return expr_binary(a, EXPR_MAX, count,
                       expr_binary(a, EXPR_EQUAL, draft_read(a, draft, t->extreme, subscripts), identity));
}

static const array *helper_array(expansion *x, const nest *n, const array *model, const char *role)
{
    return expansion_new_array(x, model, arena_format(x->arena, "%s_%s", n->references[0].value->array->name, role));
}

static bool store_candidates(expansion *x, const nest *n, ties *t)
{
    const array *model = draft_array_over(x->arena, n, all_loops(n), NULL, nest_compute_type(n));
    t->candidates = expansion_new_value(x, helper_array(x, n, model, "candidates"));
    return expansion_emit(x, n, (reference){t->candidates, draft_lone_subscripts(x->arena, all_loops(n))}, n->body, 0,
                          NULL);
}

static bool reduce_again_in_f64(expansion *x, const nest *n, ties *t)
{
    array model = *n->references[0].value->array;
    model.type = DTYPE_F64;
    const array *wide = helper_array(x, n, &model, "extreme");
    const value *start = n->base && n->accumulates ? expansion_copy(x, n->base, wide) : NULL;
    if (n->base && n->accumulates && !start)
        return false;
    t->extreme = expansion_new_value(x, wide);
    nest *draft = draft_of_nest(x->arena, n);
    const expr *body = candidate(x->arena, t, n, draft);
    nest *again =
        expansion_emit(x, draft, (reference){t->extreme, n->references[0].subscripts}, body, all_loops(n), start);
    if (again)
        again->reduce = n->reduce;
    return again;
}

/* A count needs only the comparison, and not the mask around it. */
static bool count_ties(expansion *x, const nest *n, ties *t)
{
    const array *counts = helper_array(x, n, n->references[0].value->array, "ties");
    const value *start = NULL;
    if (n->base && n->accumulates) {
        start = expansion_new_value(x, counts);
        nest *whole = draft_over_array(x->arena, start);
        const expr *tied = ties_at_base(x->arena, t, n, whole)->operand[1];
        if (!expansion_emit(x, whole, whole->references[0], tied, 0, NULL))
            return false;
    }
    t->count = expansion_new_value(x, counts);
    nest *draft = draft_of_nest(x->arena, n);
    const expr *tied = ties_at_point(x->arena, t, n, draft)->operand[1];
    return expansion_emit(x, draft, (reference){t->count, n->references[0].subscripts}, tied, all_loops(n), start);
}

static bool find_shares(expansion *x, const nest *n, bool reproducible, ties *t)
{
    const value *result = n->references[0].value;
    if (n->reduce == REDUCE_PRODUCT) {
        nest *draft = draft_of_nest(x->arena, n);
        return products_prepare(x, n, draft, candidate(x->arena, t, n, draft), t);
    }
    if (reproducible && (result->array->type == DTYPE_F64 || only_selects(n, expansion_tape(x, n))))
        t->extreme = result;
    else if (!reduce_again_in_f64(x, n, t))
        return false;
    return count_ties(x, n, t);
}

const ties *ties_of(expansion *x, const nest *n)
{
    const value *result = n->references[0].value;
    value_facts *facts = x->facts[result->id];
    if (facts->ties && facts->ties_era == x->era)
        return facts->ties;
    ties *t = ARENA_NEW(x->arena, ties, 1);
    const tape *body = expansion_tape(x, n);
    bool reproducible = is_reproducible(body);
    if (!reproducible && !store_candidates(x, n, t))
        return NULL;
    if (!find_shares(x, n, reproducible, t))
        return NULL;
    facts->ties = t;
    facts->ties_era = x->era;
    return t;
}
