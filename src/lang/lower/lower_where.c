#include "lang/lower/lower_where.h"

#include "lang/lower/weak_scalar.h"
#include "loopnest/draft.h"
#include "loopnest/support.h"

static limits sort_conditions(const windows *w, loop_set loops, bool tests_exclusions)
{
    arena *a = w->scope->arena;
    limits l = {.windows = w};
    where_list all = where_within(a, w->resolved->where, loops | w->resolved->fixed);
    for (int k = 0; k < all.count; k++) {
        where_condition c = all.items[k];
        const bool moves = affine_loops(&c.form) & w->resolved->fixed && !w->scope->given->for_analysis;
        const bool tested = moves || c.is_computed || (c.excludes && tests_exclusions);
        where_list *list = tested ? &l.tested : &l.fixed;
        *ARENA_PUSH(a, list->items, list->count) = c;
    }
    return l;
}

/* Tied extremes share a derivative equally only within one nest, so such a nest is not cut. */
limits limits_of(const windows *w, reduction reduce, loop_set loops)
{
    return sort_conditions(w, loops, (reduce == REDUCE_MAX || reduce == REDUCE_MIN) && !w->scope->given->for_analysis);
}

/* 1 where all the tested conditions hold, else 0. The two sides are compared as they are: their sum might round. */
static const expr *test_of(const limits *l)
{
    arena *a = l->windows->scope->arena;
    const expr *all = NULL;
    for (int k = 0; k < l->tested.count; k++) {
        affine own = l->tested.items[k].form, moving = {0};
        for (loop_set fixed = l->windows->resolved->fixed; fixed; fixed &= fixed - 1) {
            moving.coefficient[__builtin_ctz(fixed)] = -own.coefficient[__builtin_ctz(fixed)];
            own.coefficient[__builtin_ctz(fixed)] = 0;
        }
        const expr *holds =
            l->tested.items[k].is_computed
                ? l->tested.items[k].test
                : expr_binary(a, l->tested.items[k].excludes ? EXPR_NOT_EQUAL : EXPR_GREATER_EQUAL,
                              affine_loops(&own) ? expr_index(a, &own) : expr_number(a, (double)own.constant),
                              affine_loops(&moving) ? windows_index_value(l->windows, moving) : expr_number(a, 0));
        all = all ? expr_binary(a, EXPR_MULTIPLY, all, holds) : holds;
    }
    return all;
}

static const expr *unless(arena *a, const expr *test, const expr *e)
{
    return expr_binary(a, EXPR_WHEN, expr_binary(a, EXPR_EQUAL, test, expr_number(a, 0)), e);
}

static const expr *tested_body(const limits *l, reduction reduce, const expr *body)
{
    arena *a = l->windows->scope->arena;
    const expr *test = test_of(l);
    if (!test)
        return body;
    body = expr_binary(a, EXPR_WHEN, test, body);
    if (reduce == REDUCE_SUM)
        return body;
    return expr_binary(a, EXPR_ADD, body, unless(a, test, expr_number(a, reduction_identity(reduce))));
}

/* Moves the exclusions from the list to the draft. */
static where_list keep_exclusions(arena *a, where_list all, nest *draft)
{
    where_list rest = {0};
    for (int k = 0; k < all.count; k++)
        if (all.items[k].excludes)
            *ARENA_PUSH(a, draft->exclusions, draft->exclusion_count) = all.items[k].form;
        else
            *ARENA_PUSH(a, rest.items, rest.count) = all.items[k];
    return rest;
}

/* A condition that always holds keeps each `for` index among the loops, and tells derivatives that a write such as
 * x[t] leaves the rest of the array showing. */
static void keep_pass_loops(arena *a, loop_set fixed, nest *draft)
{
    const affine *own = draft->constraints;
    const int count = draft->constraint_count;
    draft->constraints = NULL;
    draft->constraint_count = 0;
    for (int c = 0; c < count; c++)
        *ARENA_PUSH(a, draft->constraints, draft->constraint_count) = own[c];
    for (; fixed; fixed &= fixed - 1)
        *ARENA_PUSH(a, draft->constraints, draft->constraint_count) = affine_of_loop(__builtin_ctz(fixed));
}

const value *limits_add_nests(const limits *l, const nest *model, const array *target, affine *subscripts,
                              const expr *body, loop_set loops)
{
    scope *s = l->windows->scope;
    body = weak_scalars_round(s, l->windows->resolved->draft, target, body);
    if (!body)
        return NULL;
    body = tested_body(l, model->reduce, body);
    nest draft = *l->windows->resolved->draft;
    int *stored = ARENA_NEW(s->arena, int, l->fixed.count);
    for (int k = 0; k < l->fixed.count; k++)
        if (l->fixed.items[k].stored)
            stored[draft.stored_count++] = l->fixed.items[k].stored;
    draft.stored = stored;
    region parts[SHADOW_MAX_PARTS];
    int count = where_parts(s->arena, l->fixed, &draft, parts);
    if (count != 1 && s->given->for_analysis) /* one statement has one bound */
        count = where_parts(s->arena, keep_exclusions(s->arena, l->fixed, &draft), &draft, parts);
    if (!count)
        diag_set(s->diag, HBLTILE_UNSUPPORTED, l->fixed.count ? l->fixed.items[0].node->at : draft.at,
                 "the '!=' conditions cut this statement into more parts than the limit of %d", SHADOW_MAX_PARTS);
    const value *result = NULL;
    for (int p = 0; p < count; p++) {
        draft.constraint_count = parts[p].constraint_count;
        draft.constraints = parts[p].constraints;
        if (s->given->for_analysis)
            keep_pass_loops(s->arena, l->windows->resolved->fixed, &draft);
        reference left = {scope_new_value(s, target), subscripts};
        nest *n = draft_finish(s->arena, &draft, left, body, loops, s->diag);
        if (!n)
            return NULL;
        n->name = model->name ? model->name : n->name;
        n->reduce = model->reduce;
        n->accumulates = model->accumulates || p > 0;
        n->base = p ? result : model->base;
        scope_add_statement(s, (statement){.kind = STATEMENT_NEST, .nest = n});
        result = left.value;
    }
    return result;
}

bool limits_need_clearing(const limits *l, loop_set left)
{
    const windows *w = l->windows;
    where_list fixed = where_within(w->scope->arena, l->fixed, left);
    for (int k = 0; k < fixed.count; k++)
        if (fixed.items[k].excludes && !w->scope->given->for_analysis)
            return true;
    return where_within(w->scope->arena, l->tested, left | w->resolved->fixed).count > 0;
}

const value *limits_clear(const windows *w, const nest *model, affine *subscripts, loop_set left)
{
    scope *s = w->scope;
    arena *a = s->arena;
    nest *draft = w->resolved->draft;
    const array *target = model->base->array;
    limits l = sort_conditions(w, left, true);
    const expr *test = test_of(&l);
    l.tested.count = 0;
    nest writer = *draft;
    writer.references = &(reference){model->base, subscripts};
    if (!(nest_meeting_loops(&writer) & left))
        return limits_add_nests(&l, model, target, subscripts,
                                unless(a, test, draft_read(a, draft, model->base, subscripts)), left);
    array *counts = ARENA_COPY(a, target, 1);
    array_forget_storage(counts);
    counts->type = dtype_is_integer(target->type) ? DTYPE_I64 : target->type; /* which does not wrap round to 0 */
    counts->name = scope_temporary_name(s, s->statement->left->name, "named");
    const value *named = limits_add_nests(&l, &(nest){0}, counts, subscripts, test, left);
    if (!named)
        return NULL;
    nest *whole = draft_over_array(a, scope_new_value(s, target));
    whole->name = model->name;
    whole->at = draft->at;
    affine *each = whole->references[0].subscripts;
    const expr *kept = unless(a, draft_read(a, whole, named, each), draft_read(a, whole, model->base, each));
    nest *n = draft_finish(a, whole, whole->references[0], kept, 0, s->diag);
    if (n)
        scope_add_statement(s, (statement){.kind = STATEMENT_NEST, .nest = n});
    return n ? n->references[0].value : NULL;
}

bool limits_read_stored(windows *w, const clause *c, resolved *statement)
{
    scope *s = w->scope;
    for (int k = 0; k < c->condition_count; k++)
        for (const mention *m = statement->mentions; m < statement->mentions + statement->mention_count; m++) {
            if (m->node != c->conditions[k])
                continue;
            const value *listed = windows_read(w, (int)(m - statement->mentions), scope_read(s, m->node->name));
            where_condition added = {.node = m->node};
            if (statement->draft->reference_count == 0) /* 0 is no place for a read */
                draft_read(s->arena, statement->draft, listed, m->subscripts);
            added.stored = draft_read(s->arena, statement->draft, listed, m->subscripts)->reference;
            for (loop_set loops = resolve_named_loops(s, m->node); loops; loops &= loops - 1)
                added.form.coefficient[__builtin_ctz(loops)] = 1;
            *ARENA_PUSH(s->arena, statement->where.items, statement->where.count) = added;
            array_meaning *meaning = scope_array(s, m->node->name);
            if (meaning->assigned || meaning->array->sparse_axes)
                continue;
            if (meaning->given)
                return SCOPE_FAIL(s, m->node->at,
                                  "stored needs a sparse array, but '%s' is given as a dense one; use a .tns file, or "
                                  "declare it `sparse` to take the elements that are not 0",
                                  meaning->array->name);
            array_make_sparse(meaning->array, -1);
            meaning->array->keeps_storage = true;
        }
    return true;
}
