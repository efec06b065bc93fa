#include "opt/storage/folding.h"

#include "loopnest/draft.h"

/* A read that lacks some of a fold's loops is spread along them, which pays only if it stays this much smaller than the
 * nest. A triangle pays only if each element is a sum of some length; of a greater one, if the result would otherwise
 * not be repacked at all. */
enum { MIN_SPREAD_RATIO = 4, MIN_TRIANGLE_SUM = 8, MIN_SUM_FOR_REPACKING = 128 };

typedef struct {
    invariance *invariance;
    const nest *nest;
    folding *made;
    loop_set foldable;
    int64_t extents[NEST_MAX_LOOPS];
    bool declared;
    bool summed; /* the loops being looked at */
} chooser;

static double points_of(const nest *n, loop_set loops)
{
    double points = 1;
    for (; loops; loops &= loops - 1)
        points *= (double)n->loops[__builtin_ctz(loops)].extent;
    return points;
}

double folding_summed_points(const nest *n)
{
    return points_of(n, all_loops(n) & ~reference_loops(n->references));
}

static loop_set loops_used_as_numbers(const expr *e)
{
    loop_set loops = e->kind == EXPR_INDEX ? affine_loops(e->index) : 0;
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        loops |= loops_used_as_numbers(e->operand[k]);
    return loops;
}

/* Those that are always the whole of an axis, and nothing else. */
static loop_set foldable_loops(const invariance *v)
{
    const nest *n = v->nest;
    loop_set loops = v->movable & ~loops_used_as_numbers(n->body);
    for (const reference *r = n->references; r < n->references + n->reference_count; r++) {
        if (r->value->array->rank + n->loop_count > ARRAY_MAX_RANK) /* a repacking has no more variables */
            return 0;
        for (int axis = 0; axis < r->value->array->rank; axis++)
            if (invariance_loop_on(n, r, axis) < 0)
                loops &= ~affine_loops(&r->subscripts[axis]);
    }
    return n->reference_count + NEST_MAX_LOOPS <= NEST_MAX_REFERENCES ? loops : 0;
}

static bool can_fold(const chooser *c, loop_set loops)
{
    if (loops & (~c->foldable | c->made->folded))
        return false;
    for (const reference *r = c->nest->references; r < c->nest->references + c->nest->reference_count; r++) {
        loop_set spread = reference_loops(r);
        if (!(spread & loops) || (spread & loops) == loops)
            continue;
        for (const fold *f = c->made->folds; f < c->made->folds + c->made->count; f++)
            spread |= fold_variables(f) & spread ? fold_variables(f) : 0;
        if (!c->made->streams || points_of(c->nest, all_loops(c->nest) & ~spread & ~loops) < MIN_SPREAD_RATIO)
            return false;
    }
    return true;
}

/* Fails unless each exchange keeps the body; gives the groups the signs of summed folds. */
static bool prove_summed(const chooser *c, fold *f)
{
    if (!f->items)
        return true;
    arena *a = c->invariance->arena;
    fold *children = ARENA_COPY(a, f->children, f->items * f->parts);
    for (int part = 0; part < f->parts; part++)
        if (!prove_summed(c, &children[part]))
            return false;
    bool vanishes = c->nest->reduce == REDUCE_SUM;
    for (int item = 0; item + 1 < f->items; item++) {
        const permutation exchange = fold_exchange(f, item);
        if (invariance_sign(c->invariance, &exchange) != 1)
            return false;
        vanishes = vanishes && invariance_vanishes(c->invariance, &exchange);
        for (int k = item * f->parts; k < (item + 1) * f->parts; k++)
            children[k + f->parts] = fold_renamed(a, &children[k], exchange.to, c->extents);
    }
    *f = fold_group(a, f->items, f->parts, vanishes ? -1 : 1, children);
    return true;
}

static bool is_possible(const chooser *c, fold *f)
{
    return can_fold(c, fold_variables(f)) && (!c->summed || prove_summed(c, f));
}

static bool take(chooser *c, fold f)
{
    if (!is_possible(c, &f))
        return false;
    c->made->folds[c->made->count++] = f;
    c->made->folded |= fold_variables(&f);
    return true;
}

/* Of a group of lone loops: the smaller groups that stay together. */
static void take_subsets(chooser *c, const fold *f)
{
    arena *a = c->invariance->arena;
    for (int first = 0; first < f->items; first++) {
        fold items[ARRAY_MAX_RANK] = {f->children[first]};
        int count = 1;
        for (int other = first + 1; other < f->items; other++) {
            items[count] = f->children[other];
            fold longer = fold_group(a, count + 1, 1, f->sign, items);
            count += is_possible(c, &longer);
        }
        if (count > 1)
            take(c, fold_group(a, count, 1, f->sign, items));
    }
}

static bool is_one_loop(const chooser *c, const fold *f)
{
    for (int k = 0; k < c->made->count; k++)
        if (fold_equal(&c->made->folds[k], f))
            return true;
    return !f->items && !(c->made->folded & fold_variables(f));
}

/* Where the items descend, so do their first parts. */
static void take_first_parts(chooser *c, const fold *f)
{
    fold firsts[ARRAY_MAX_RANK] = {0};
    for (int item = 0, k = 0; item < f->items; item++, k += f->parts) {
        firsts[item] = f->children[k];
        if (!is_one_loop(c, &firsts[item]))
            return;
    }
    if (f->parts > 1 && take(c, fold_group(c->invariance->arena, f->items, 1, 1, firsts))) {
        c->made->only_unique = true;
        return;
    }
    for (int item = 1; item < f->items && folding_summed_points(c->nest) >= MIN_TRIANGLE_SUM; item++) {
        affine *descent = &c->made->triangles[c->made->triangle_count++];
        *descent = affine_of_loop(fold_first_variable(&firsts[item - 1]));
        descent->coefficient[fold_first_variable(&firsts[item])] = -1;
        descent->constant = f->parts == 1 && f->sign < 0 ? -1 : 0;
        c->made->only_unique = true;
    }
}

static void choose(chooser *c, const fold *f)
{
    if (!f->items || take(c, *f))
        return;
    if (f->parts == 1 && !f->children->items)
        take_subsets(c, f);
    for (int k = 0; k < f->items * f->parts; k++)
        choose(c, &f->children[k]);
    if (!c->summed && (c->declared || folding_summed_points(c->nest) >= MIN_SUM_FOR_REPACKING))
        take_first_parts(c, f);
}

/* A group of the reference's axes, if they have different loops, all among these; else the groups in it. */
static void choose_on_axes(chooser *c, const reference *r, const fold *f, loop_set among)
{
    uint8_t loops[ARRAY_MAX_RANK] = {0};
    loop_set left = among;
    bool fits = f->items > 0;
    for (uint32_t axes = fold_variables(f); fits && axes; axes &= axes - 1) {
        const int l = invariance_loop_on(c->nest, r, __builtin_ctz(axes));
        fits = l >= 0 && left & LOOP_BIT(l);
        left &= fits ? ~LOOP_BIT(l) : 0;
        loops[__builtin_ctz(axes)] = (uint8_t)l;
    }
    if (fits) {
        const fold on_loops = fold_renamed(c->invariance->arena, f, loops, c->extents);
        choose(c, &on_loops);
        return;
    }
    for (int k = 0; k < f->items * f->parts; k++)
        choose_on_axes(c, r, &f->children[k], among);
    const bool is_simple = f->parts == 1 && !f->children->items;
    fold items[ARRAY_MAX_RANK];
    int count = 0;
    for (int item = 0; is_simple && item < f->items; item++) {
        const int l = invariance_loop_on(c->nest, r, f->children[item].variable);
        if (l >= 0 && among & LOOP_BIT(l))
            items[count++] = f->children[item];
    }
    if (count > 1 && count < f->items) {
        const fold subset = fold_group(c->invariance->arena, count, 1, f->sign, items);
        choose_on_axes(c, r, &subset, among);
    }
}

folding folding_of(invariance *v, const packing *target, bool declared)
{
    const nest *n = v->nest;
    folding made = {0};
    chooser c = {.invariance = v, .nest = n, .made = &made, .foldable = foldable_loops(v), .declared = declared};
    for (int l = 0; l < n->loop_count; l++)
        c.extents[l] = n->loops[l].extent;
    for (int r = 0; r < n->reference_count; r++)
        made.streams |= reference_loops(&n->references[r]) == all_loops(n);
    const loop_set free = reference_loops(n->references);
    for (int axis = 0; target && axis < target->rank; axis++)
        choose_on_axes(&c, n->references, &target->axes[axis], free & v->movable);
    made.free_count = made.count;
    c.summed = true;
    for (int r = 1; r < n->reference_count && n->reduce != REDUCE_PRODUCT; r++)
        for (int axis = 0; v->known[r] && axis < v->known[r]->rank; axis++)
            choose_on_axes(&c, &n->references[r], &v->known[r]->axes[axis], all_loops(n) & ~free);
    return made;
}
