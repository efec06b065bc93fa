#include "ad/adjoint.h"

#include "ad/algebra.h"
#include "ad/chain_rule.h"
#include "ad/ties.h"
#include "loopnest/draft.h"

bool adjoint_is_zero(const adjoint *d)
{
    return !d->stored && d->uniform == 0;
}

const expr *adjoint_read(arena *a, const adjoint *d, nest *draft, affine *subscripts)
{
    return d->stored ? draft_read(a, draft, d->stored, subscripts) : expr_number(a, d->uniform);
}

/* A new array of the result's shape: its adjoint, divided by `divisor` if there is one. */
static const value *store(expansion *x, const nest *n, const adjoint *of_result, const value *divisor, const char *role)
{
    arena *a = x->arena;
    const array *result = n->references[0].value->array;
    const value *stored =
        expansion_new_value(x, expansion_new_array(x, result, arena_format(a, "d%s_%s", result->name, role)));
    nest *draft = draft_over_array(a, stored);
    reference left = draft->references[0];
    const expr *body = adjoint_read(a, of_result, draft, left.subscripts);
    if (divisor)
        body = algebra_divide(a, body, draft_read(a, draft, divisor, left.subscripts));
    return expansion_emit(x, draft, left, body, 0, NULL) ? stored : NULL;
}

/* Tied points divide the adjoint among them, and a point whose write is dropped must read 0. */
static bool prepare_per_point(expansion *x, const nest *n, adjoint *of_result)
{
    if (of_result->per_point)
        return true;
    if (n->reduce != REDUCE_SUM) {
        const ties *t = ties_of(x, n);
        of_result->per_point = t ? store(x, n, of_result, t->count, "share") : NULL;
        return of_result->per_point;
    }
    const array *holder = of_result->stored ? of_result->stored->array : NULL;
    if (reference_leaving_axis(&n->references[0], n) < 0 || (holder && holder->padded && holder->pad == 0))
        return true;
    of_result->per_point = store(x, n, of_result, NULL, "padded");
    return of_result->per_point;
}

static const expr *read_per_point(arena *a, const adjoint *of_result, nest *draft)
{
    affine *subscripts = draft->references[0].subscripts;
    return of_result->per_point ? draft_read(a, draft, of_result->per_point, subscripts)
                                : adjoint_read(a, of_result, draft, subscripts);
}

static bool add_increment(expansion *x, nest *increment, increments *sum)
{
    if (increment)
        *ARENA_PUSH(x->arena, sum->nests, sum->count) = increment;
    return increment;
}

static double box_points(const nest *n)
{
    double points = 1;
    for (int l = 0; l < n->loop_count; l++)
        points *= (double)n->loops[l].extent;
    return points;
}

/* A loop that the increment does not use becomes a factor. */
static nest *scatter(expansion *x, const nest *draft, reference left, const expr *body)
{
    nest *increment = expansion_finish(x, draft, left, body, 0);
    if (increment && increment->loop_count < draft->loop_count)
        increment->body = algebra_multiply(x->arena, expr_number(x->arena, box_points(draft) / box_points(increment)),
                                           increment->body);
    return increment;
}

/* The slopes of these functions are cheap in terms of their value, which an elementwise nest has stored. */
static bool can_reuse_result(const expansion *x, const nest *n)
{
    const reference *left = &n->references[0];
    expr_kind kind = n->body->kind;
    return (kind == EXPR_EXP || kind == EXPR_TANH || kind == EXPR_SQRT) && !n->accumulates && !n->constraint_count &&
           reference_covers_array(left, n) && reference_loops(left) == all_loops(n) &&
           left->value->array->type == nest_compute_type(n) && !x->facts[left->value->id]->is_variable;
}

static bool through_reads(expansion *x, const nest *n, const adjoint *of_result, const value *v, increments *sum)
{
    arena *a = x->arena;
    const tape *t = expansion_tape(x, n);
    nest *draft = draft_of_nest(a, n);
    const expr **computed = chain_rule_expressions(a, t);
    if (can_reuse_result(x, n))
        computed[t->count - 1] = draft_read(a, draft, n->references[0].value, n->references[0].subscripts);
    const expr *weight = read_per_point(a, of_result, draft);
    if (n->reduce != REDUCE_SUM)
        weight = algebra_multiply(a, weight, ties_at_point(a, x->facts[n->references[0].value->id]->ties, n, draft));
    for (int k = 0; k < t->count; k++) {
        reference read = n->references[t->operations[k].reference];
        const expr *body =
            t->operations[k].kind == EXPR_READ && read.value == v ? chain_rule(a, t, computed, k, weight) : NULL;
        if (body && !add_increment(x, scatter(x, draft, read, body), sum))
            return false;
    }
    return true;
}

/* The result's adjoint, with 0 at the elements that the nest replaces. */
static const value *outside_left_side(expansion *x, const nest *n, const adjoint *of_result)
{
    const value *whole = store(x, n, of_result, NULL, "kept");
    if (!whole)
        return NULL;
    reference left = {expansion_new_value(x, whole->array), n->references[0].subscripts};
    nest *clearing = expansion_emit(x, n, left, expr_number(x->arena, 0), 0, whole);
    if (!clearing)
        return NULL;
    clearing->accumulates = false;
    return left.value;
}

static bool through_base(expansion *x, const nest *n, const adjoint *of_result, increments *sum)
{
    arena *a = x->arena;
    nest *draft = draft_over_array(a, n->base);
    reference left = draft->references[0];
    const expr *body;
    if (!n->accumulates) {
        const value *kept = outside_left_side(x, n, of_result);
        if (!kept)
            return false;
        body = draft_read(a, draft, kept, left.subscripts);
    } else if (n->reduce == REDUCE_SUM) {
        body = adjoint_read(a, of_result, draft, left.subscripts);
    } else {
        const expr *tied = ties_at_base(a, x->facts[n->references[0].value->id]->ties, n, draft);
        body = algebra_multiply(a, read_per_point(a, of_result, draft), tied);
    }
    return add_increment(x, expansion_finish(x, draft, left, body, 0), sum);
}

bool adjoint_of_nest(expansion *x, const nest *n, adjoint *of_result, const value *v, increments *sum)
{
    if (!prepare_per_point(x, n, of_result) || (n->base == v && !through_base(x, n, of_result, sum)))
        return false;
    return loops_are_empty(all_loops(n), n) || through_reads(x, n, of_result, v, sum);
}
