/* A nest on folded loops is an ordinary nest on arrays that are gathered along those. */
#include "opt/storage/packer.h"

#include "loopnest/draft.h"
#include "opt/storage/folding.h"

#include <string.h>

enum { MIN_SUM_APART = 8 }; /* terms for each element, if a sum is to get an array of its own */

/* A reference on the folded loops. Its variables are its axes, and then the loops of its folds that it lacks. */
typedef struct {
    packing layout;
    uint8_t variables[ARRAY_MAX_RANK]; /* of its axes */
    affine *subscripts;
    int axis_of[NEST_MAX_LOOPS]; /* of each fold, or -1 */
} folded_reference;

static const fold *fold_with(const folding *f, loop_set loops)
{
    for (int k = 0; k < f->count; k++)
        if (fold_variables(&f->folds[k]) & loops)
            return &f->folds[k];
    return NULL;
}

static folded_reference fold_reference(arena *a, const nest *n, const folding *f, const reference *r)
{
    const array *of = r->value->array;
    folded_reference made = {.layout.axes = ARENA_NEW(a, fold, of->rank), .subscripts = ARENA_NEW(a, affine, of->rank)};
    uint8_t variable_of[NEST_MAX_LOOPS] = {0};
    int64_t extents[ARRAY_MAX_RANK] = {0};
    for (int l = 0; l < n->loop_count; l++)
        variable_of[l] = (uint8_t)(of->rank + l);
    for (int axis = of->rank - 1; axis >= 0; axis--)
        if (affine_loops(&r->subscripts[axis]) & f->folded)
            variable_of[invariance_loop_on(n, r, axis)] = (uint8_t)axis;
    for (loop_set loops = f->folded; loops; loops &= loops - 1)
        extents[variable_of[__builtin_ctz(loops)]] = n->loops[__builtin_ctz(loops)].extent;
    memset(made.axis_of, -1, sizeof made.axis_of);
    for (int axis = 0; axis < of->rank; axis++) {
        const fold *group = fold_with(f, affine_loops(&r->subscripts[axis]));
        made.variables[axis] = group ? variable_of[invariance_loop_on(n, r, axis)] : (uint8_t)axis;
        if (group && made.axis_of[group - f->folds] >= 0)
            continue;
        const int place = made.layout.rank++;
        made.layout.axes[place] =
            group ? fold_renamed(a, group, variable_of, extents) : fold_lone(axis, of->shape[axis]);
        made.subscripts[place] = group ? affine_of_loop(fold_first_variable(group)) : r->subscripts[axis];
        if (group)
            made.axis_of[group - f->folds] = place;
    }
    return made;
}

static int count_reads(const expr *e, int r)
{
    int count = e->kind == EXPR_READ && e->reference == r;
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        count += count_reads(e->operand[k], r);
    return count;
}

static bool is_factor(const expr *e, int r)
{
    if (e->kind == EXPR_MULTIPLY || e->kind == EXPR_DIVIDE || e->kind == EXPR_NEGATE)
        return is_factor(e->operand[0], r) || (e->kind == EXPR_MULTIPLY && is_factor(e->operand[1], r));
    return e->kind == EXPR_READ && e->reference == r;
}

/* The smallest factor of the body that has this fold, or 0. */
static int factor_to_weigh(const nest *n, const folded_reference *reads, int k)
{
    int best = 0;
    for (int r = 1; r < n->reference_count; r++) {
        const array *of = n->references[r].value->array;
        if (reads[r].axis_of[k] >= 0 && of->pad == 0 && is_factor(n->body, r) && count_reads(n->body, r) == 1 &&
            (!best || array_elements(of) < array_elements(n->references[best].value->array)))
            best = r;
    }
    return best;
}

static bool has_ties(const fold *f)
{
    bool found = f->items && f->sign > 0;
    for (int k = 0; k < f->parts; k++)
        found |= has_ties(&f->children[k]);
    return found;
}

/* The number of tuples that each point of a summed fold stands for. */
static const expr *weights_of(packer *s, nest *draft, const fold *f, dtype type)
{
    arena *a = s->arena;
    if (!has_ties(f))
        return expr_number(a, fold_order(f));
    const value *one = packer_new_value(s, &(array){.name = "weights", .type = type}, &(packing){0});
    nest *filling = draft_over_array(a, one);
    filling->at = draft->at;
    filling = draft_finish(a, filling, filling->references[0], expr_number(a, 1), 0, NULL);
    builder_add(&s->builder, statement_of_nest(filling));
    const value *weights = packer_gather(s, one, &(packing){1, ARENA_COPY(a, f, 1)}, NULL, 1, draft->at);
    return draft_read(a, draft, weights, draft_lone_subscripts(a, LOOP_BIT(fold_first_variable(f))));
}

/* Where operands are reused, a weight goes into the copy of one, so that the kernel is a plain product. */
static void add_reads(packer *s, const nest *n, const folding *f, nest *draft)
{
    folded_reference *reads = ARENA_NEW(s->arena, folded_reference, n->reference_count);
    uint32_t *weighted = ARENA_NEW(s->arena, uint32_t, n->reference_count);
    for (int r = 1; r < n->reference_count; r++)
        reads[r] = fold_reference(s->arena, n, f, &n->references[r]);
    for (int k = f->free_count; k < f->count && n->reduce == REDUCE_SUM; k++) {
        const int r = f->streams ? 0 : factor_to_weigh(n, reads, k);
        if (r)
            weighted[r] |= UINT32_C(1) << reads[r].axis_of[k];
        else
            draft->body = expr_binary(s->arena, EXPR_MULTIPLY, draft->body,
                                      weights_of(s, draft, &f->folds[k], nest_compute_type(n)));
    }
    for (int r = 1; r < n->reference_count; r++)
        draft->references[r] = (reference){
            packer_gather(s, n->references[r].value, &reads[r].layout, reads[r].variables, weighted[r], n->at),
            reads[r].subscripts};
}

/* Returns the loops that remain. */
static loop_set fold_loops(arena *a, const folding *f, nest *draft)
{
    loop_set remaining = all_loops(draft);
    for (const fold *group = f->folds; group < f->folds + f->count; group++) {
        const int first = fold_first_variable(group);
        for (loop_set rest = fold_variables(group) & ~LOOP_BIT(first); rest; rest &= rest - 1) {
            loop *absorbed = &draft->loops[__builtin_ctz(rest)];
            draft->loops[first].name = arena_format(a, "%s~%s", draft->loops[first].name, absorbed->name);
            absorbed->extent = 1;
            remaining &= ~(rest & -rest);
        }
        draft->loops[first].extent = group->extent;
    }
    affine *constraints = ARENA_NEW(a, affine, draft->constraint_count + f->triangle_count);
    for (int k = 0; k < draft->constraint_count + f->triangle_count; k++)
        constraints[k] = k < f->triangle_count ? f->triangles[k] : draft->constraints[k - f->triangle_count];
    draft->constraints = constraints;
    draft->constraint_count += f->triangle_count;
    return remaining;
}

static void add_folded(packer *s, const nest *n, const folding *f, const packing *target)
{
    arena *a = s->arena;
    const value *result = n->references[0].value;
    holding *h = s->holdings[result->id];
    const folded_reference left = fold_reference(a, n, f, n->references);
    const bool is_whole = packing_is_whole(&left.layout);
    h->only_unique = f->only_unique || (n->base && s->holdings[n->base->id]->only_unique) || (!h->known && !is_whole);
    /* By way of its unique part, an output is symmetric to the last bit. */
    const bool repacks = h->known && (h->only_unique || (h->is_output && result->symmetric));
    h->home = is_whole && !repacks ? result : packer_new_value(s, result->array, &left.layout);
    h->layout = left.layout;
    nest *draft = draft_of_nest(a, n);
    draft->references[0] = (reference){h->home, left.subscripts};
    add_reads(s, n, f, draft);
    const loop_set loops = fold_loops(a, f, draft);
    nest *made = draft_finish(a, draft, draft->references[0], draft->body, loops, NULL);
    made = made ? made : draft;
    made->reduce = n->reduce;
    made->accumulates = n->accumulates;
    made->base = n->base ? packer_gather(s, n->base, &left.layout, left.variables, 0, n->at) : NULL;
    builder_add(&s->builder, statement_of_nest(made));
    if (repacks) {
        h->home = packer_packed(s, result, target, n->at);
        h->layout = *target;
        h->copies = NULL;
        h->only_unique = false;
    }
}

static double order_of(const packing *p)
{
    double order = 1;
    for (int axis = 0; p && axis < p->rank; axis++)
        order *= fold_order(&p->axes[axis]);
    return order;
}

/* For a sum that has more symmetry than what it is added to. */
static void add_apart(packer *s, const nest *n)
{
    arena *a = s->arena;
    const value *result = n->references[0].value;
    const packing whole = packing_whole(a, result->array);
    nest *sum = nest_copy(a, n);
    sum->references[0].value = packer_new_value(s, result->array, &whole);
    sum->base = NULL;
    sum->accumulates = false;
    pack_nest(s, sum);
    nest *draft = draft_over_array(a, result);
    draft->name = n->name;
    draft->at = n->at;
    const expr *read = draft_read(a, draft, sum->references[0].value, draft->references[0].subscripts);
    nest *adding = draft_finish(a, draft, draft->references[0], read, 0, NULL);
    adding->base = n->base;
    adding->accumulates = true;
    pack_nest(s, adding);
}

void pack_nest(packer *s, nest *n)
{
    holding *h = s->holdings[n->references[0].value->id];
    const packing *known[NEST_MAX_REFERENCES] = {0}, *target = h->known ? h->known : h->wanted;
    bool reads_symmetry = false, reads_packed = n->base && s->holdings[n->base->id]->home != n->base;
    for (int r = 1; r < n->reference_count; r++) {
        const holding *read = s->holdings[n->references[r].value->id];
        known[r] = read->known;
        reads_symmetry |= read->known != NULL;
        reads_packed |= read->home != n->references[r].value;
    }
    if (!target && !reads_symmetry && !reads_packed) {
        builder_add(&s->builder, statement_of_nest(n));
        return;
    }
    invariance v = invariance_of(s->arena, n, known);
    if (!target) {
        const packing *own = invariance_of_result(&v, n->base ? s->holdings[n->base->id]->known : NULL, &h->known);
        if (order_of(own) > order_of(h->known) && n->accumulates && n->reduce == REDUCE_SUM &&
            folding_summed_points(n) >= MIN_SUM_APART && reference_covers_array(n->references, n)) {
            h->known = NULL;
            add_apart(s, n);
            return;
        }
        /* To pack a map's operands would take longer than the map. */
        target = reads_packed || folding_summed_points(n) > 1 ? h->known : NULL;
    }
    const folding f = folding_of(&v, target, n->references[0].value->symmetric || h->wanted);
    add_folded(s, n, &f, target);
}
