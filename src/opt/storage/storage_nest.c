/* A nest's terms are parted by their patterns, its dense reads sampled, and its result given its storage. */
#include "opt/storage/placer.h"

#include "loopnest/draft.h"

#include <math.h>

enum { MAX_TERMS = 64 };

typedef struct {
    uint32_t axes;
    double entries;
} storage;

/* The terms whose patterns have the same loops. */
typedef struct {
    loop_set loops;
    const expr *body;
    bool apart; /* it is one term, which samples a read on a pattern of its own */
} term_group;

typedef struct {
    int count, terms;
    term_group groups[MAX_TERMS + 1];
} grouping;

/* What the nest's own points reach. */
static storage storage_of_points(const storage_placer *s, const nest *n, const support *domain)
{
    const reference *left = &n->references[0];
    const array *of = left->value->array;
    storage own = {0};
    for (int axis = 0; domain && axis < of->rank; axis++)
        own.axes |= affine_loops(&left->subscripts[axis]) & domain->loops ? UINT32_C(1) << axis : 0;
    if (!own.axes)
        return own;
    const double points = domain->share * loops_extent(domain->loops, n), cells = array_extent_of(of, own.axes);
    if (!(domain->loops & ~reference_loops(left)))
        return (storage){own.axes, points};
    own.entries = support_cells_reached(points, cells);
    const bool fills = s->settles && left->value->id < s->old_count && !s->must_not_fill[left->value->id] &&
                       own.entries > SUPPORT_FULL_SHARE * cells;
    return __builtin_popcount(own.axes) < 2 || fills ? (storage){0} : own;
}

static storage natural_storage(const storage_placer *s, const nest *n, const support *domain)
{
    const array *of = n->references[0].value->array, *base = n->base ? n->base->array : NULL;
    if (n->reduce != REDUCE_SUM || of->pad != 0 || (base && !base->sparse_axes))
        return (storage){0};
    storage own = storage_of_points(s, n, domain);
    if (!base)
        return own;
    const double written = loops_extent(reference_loops(&n->references[0]), n);
    if (!own.axes && written <= SUPPORT_FULL_SHARE * array_extent_of(of, array_all_axes(of)))
        own = (storage){base->sparse_axes, written}; /* as a diagonal is */
    return (storage){own.axes & base->sparse_axes, own.entries + base->entries};
}

static bool is_guarded(const nest_support *found)
{
    for (int k = 0; k < found->tape.count; k++)
        if (found->guards[k])
            return true;
    return false;
}

/* The dense kernels then do the work, unless some zeros must stay exact. */
static void read_dense_copies(storage_placer *s, nest *n)
{
    const nest_support found = support_of_nest(s->arena, n);
    const double points = nest_expected_points(s->arena, n);
    for (reference *read = n->references + 1; !is_guarded(&found) && read < n->references + n->reference_count; read++)
        if (support_misses(found.domain, read) && (double)array_elements(read->value->array) <= points)
            read->value = placer_converted(s, read->value, 0, n->at);
}

static bool is_zero(const expr *e)
{
    return e->kind == EXPR_NUMBER && e->number == 0;
}

/* A copy in which zeros are written only over the entries that there are. */
static nest *clearing_entries(arena *a, const nest *n)
{
    nest *draft = draft_of_nest(a, n);
    draft_require_stored(a, draft, (reference){n->base, n->references[0].subscripts});
    nest *limited = draft_finish(a, draft, n->references[0], n->body, all_loops(n), NULL);
    limited->base = n->base;
    limited->accumulates = n->accumulates;
    return limited;
}

static const value *place_result(storage_placer *s, nest *n);

/* The nest's base, with 0 in the elements that it replaces. */
static const value *cleared_base(storage_placer *s, const nest *n)
{
    arena *a = s->arena;
    nest *draft = draft_of_left_side(a, n);
    const reference left = {placer_new_value(s, n->base->array, "named"), n->references[0].subscripts};
    if (n->base->array->sparse_axes)
        draft_require_stored(a, draft, (reference){n->base, left.subscripts});
    draft->name = NULL;
    const value *named = place_result(s, draft_finish(a, draft, left, expr_number(a, 1), 0, NULL));
    draft = draft_over_array(a, placer_new_value(s, n->base->array, NULL));
    draft->at = n->at;
    const reference whole = draft->references[0];
    const expr *stays = expr_binary(a, EXPR_EQUAL, draft_read(a, draft, named, whole.subscripts), expr_number(a, 0));
    const expr *kept = expr_binary(a, EXPR_WHEN, stays, draft_read(a, draft, n->base, whole.subscripts));
    return place_result(s, draft_finish(a, draft, whole, kept, 0, NULL));
}

static const value *place_result(storage_placer *s, nest *n)
{
    if (s->options.only_adds && n->base && !n->accumulates && nest_is_sparse(n)) {
        n->base = cleared_base(s, n);
        n->accumulates = true;
    }
    const value *old = n->references[0].value;
    const bool zeros = is_zero(n->body) && n->reduce == REDUCE_SUM;
    if (zeros && n->base && n->base->array->sparse_axes)
        n = clearing_entries(s->arena, n);
    storage own = natural_storage(s, n, support_of_nest(s->arena, n).domain);
    const bool bound = array_binds_storage(old->array) || (s->settles && s->values[old->id]->is_output);
    const bool drops_zeros = bound && old->array->sparse_axes && !own.axes && !(zeros && !n->base);
    if (bound)
        own = (storage){old->array->sparse_axes, old->array->entries};
    const value *result = placer_store(s, old, own.axes, own.entries);
    const nest *maker = n->base || !drops_zeros || !nest_is_whole_copy(n) ? n : NULL;
    n->references[0].value = drops_zeros && maker ? placer_new_value(s, old->array, "dense") : result;
    n->base = placer_converted(s, n->base, n->references[0].value->array->sparse_axes, n->at);
    if (s->settles)
        read_dense_copies(s, n);
    placer_add_nest(s, n);
    if (n->references[0].value != result)
        placer_add_copy(s, result, n->references[0].value, n->at);
    return result;
}

/* Of a product of reads and numbers, else -1. */
static int count_factors(const expr *e, int depth)
{
    if (e->kind == EXPR_READ || e->kind == EXPR_NUMBER)
        return e->kind == EXPR_READ;
    if ((e->kind != EXPR_MULTIPLY && e->kind != EXPR_NEGATE) || depth == MAX_TERMS)
        return -1;
    const int first = count_factors(e->operand[0], depth + 1);
    const int second = first < 0 || e->kind == EXPR_NEGATE ? 0 : count_factors(e->operand[1], depth + 1);
    return first < 0 || second < 0 ? -1 : first + second;
}

/* Whether it is a product on a pattern that another order, or the removal of a large operand, could make cheaper. */
static bool may_gain_by_order(const storage_placer *s, const nest *n)
{
    const int factors = n->stored_count && n->reduce == REDUCE_SUM ? count_factors(n->body, 0) : 0;
    if (factors < 1 || n->constraint_count || (n->base && !n->accumulates) ||
        n->reference_count > NEST_MAX_REFERENCES / 2)
        return false;
    const double points = nest_expected_points(s->arena, n);
    loop_set dense = all_loops(n);
    for (const reference *read = n->references + 1; read < n->references + n->reference_count; read++) {
        const array *of = read->value->array;
        dense &= ~reference_sparse_loops(read);
        if (!of->sparse_axes && s->values[read->value->id]->maker && (double)array_elements(of) > points)
            return true;
    }
    return factors > 1 && __builtin_popcount(dense) > 1;
}

static const value *ones_on(storage_placer *s, const value *pattern, position at)
{
    placed_value *own = s->values[pattern->id];
    if (own->ones)
        return own->ones;
    const int depth = s->builder.depth;
    s->builder.depth = own->depth;
    nest *draft = draft_over_array(s->arena, placer_new_value(s, pattern->array, "stored"));
    const reference whole = draft->references[0];
    draft->at = at;
    draft_require_stored(s->arena, draft, (reference){pattern, whole.subscripts});
    own->ones = place_result(s, draft_finish(s->arena, draft, whole, expr_number(s->arena, 1), 0, NULL));
    s->builder.depth = depth;
    return own->ones;
}

/* The optimizer knows factors, and no conditions. */
static void turn_conditions_into_factors(storage_placer *s, nest *n)
{
    for (; n->stored_count; n->stored_count--) {
        const int r = n->stored[n->stored_count - 1];
        n->references[r].value = ones_on(s, n->references[r].value, n->at);
        n->body = expr_binary(s->arena, EXPR_MULTIPLY, expr_read(s->arena, r), n->body);
    }
}

static const value *place_group(storage_placer *s, nest *n)
{
    sampling_apply(s, n);
    if (!s->settles && may_gain_by_order(s, n))
        turn_conditions_into_factors(s, n);
    return place_result(s, n);
}

static void add_terms(const storage_placer *s, const nest *n, const expr *e, bool negated, grouping *g)
{
    arena *a = s->arena;
    if (e->kind == EXPR_NEGATE) {
        add_terms(s, n, e->operand[0], !negated, g);
        return;
    }
    if ((e->kind == EXPR_ADD || e->kind == EXPR_SUBTRACT) && ++g->terms < MAX_TERMS) {
        add_terms(s, n, e->operand[0], negated, g);
        add_terms(s, n, e->operand[1], negated != (e->kind == EXPR_SUBTRACT), g);
        return;
    }
    nest alone = *n;
    alone.body = e;
    const support *domain = support_of_nest(a, &alone).domain;
    const loop_set loops = domain ? domain->loops : 0;
    const bool apart = sampling_needs_term_apart(s, n, &alone);
    term_group *own = g->groups;
    while (own < g->groups + g->count && (apart || own->apart || own->loops != loops))
        own++;
    if (own < g->groups + g->count)
        own->body = expr_binary(a, negated ? EXPR_SUBTRACT : EXPR_ADD, own->body, e);
    else
        g->groups[g->count++] = (term_group){loops, negated ? expr_unary(a, EXPR_NEGATE, e) : e, apart};
    for (; own > g->groups && !own->loops; own--) { /* what is dense comes first, and the rest adds to it */
        const term_group dense = *own;
        own[0] = own[-1];
        own[-1] = dense;
    }
}

static bool writes_elements_once(const nest *n)
{
    const reference *left = &n->references[0];
    loop_set alone = 0;
    for (int axis = 0; axis < left->value->array->rank; axis++)
        alone |=
            __builtin_popcount(affine_loops(&left->subscripts[axis])) == 1 ? affine_loops(&left->subscripts[axis]) : 0;
    return alone == all_loops(n);
}

/* `C[i,j] *= e` as `C[i,j] = C[i,j] * e`, and likewise `max=` and `min=`, since only sums have patterns. */
static nest *update_as_map(arena *a, const nest *n)
{
    nest *draft = draft_of_nest(a, n);
    const reference left = n->references[0];
    const expr *old = draft_read(a, draft, n->base, left.subscripts);
    nest *map = draft_finish(a, draft, left, expr_binary(a, reduction_operation(n->reduce), old, n->body), 0, NULL);
    map->base = n->constraint_count || n->stored_count || !reference_fills_array(&left, n) ? n->base : NULL;
    return map;
}

const value *storage_of_nest(storage_placer *s, nest *n)
{
    if (n->reduce != REDUCE_SUM && n->accumulates && n->base && n->base->array->sparse_axes &&
        writes_elements_once(n) && n->reference_count < NEST_MAX_REFERENCES / 2)
        n = update_as_map(s->arena, n);
    grouping g = {0};
    if (n->reduce == REDUCE_SUM && nest_is_sparse(n))
        add_terms(s, n, n->body, false, &g);
    if (g.count < 2)
        return place_group(s, n);
    const reference left = n->references[0];
    const value *sum = n->base;
    for (int k = 0; k < g.count; k++) {
        const value *result = left.value;
        if (k < g.count - 1) {
            result = placer_new_value(s, left.value->array, NULL);
            if (!left.value->array->sparse_axes) /* so that the terms add up in one place */
                s->builder.program->values[result->id]->array = left.value->array;
        }
        nest *part =
            draft_finish(s->arena, n, (reference){result, left.subscripts}, g.groups[k].body, all_loops(n), NULL);
        part->base = sum;
        part->accumulates = k > 0 || n->accumulates;
        sum = place_group(s, part);
    }
    return sum;
}
