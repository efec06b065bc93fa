/* An execution may leave out a point in three ways.
 *
 * - It reaches a tie of an antisymmetric group, which has no word. Such points are not counted.
 * - A permutation that keeps the body takes it to a point that runs. The two touch the same words, so a segment may be
 *   credited with both, and all points count.
 * - Another subscript of its word of the result is computed instead, in a group that the body is not known to keep.
 *   That may be the one with the fewest points. So only points that all subscripts of a word have in common count, and
 *   of those one in every |G|.
 *
 * The points credited to a segment with x words of an array reach at most |G| x of its subscripts. G is the whole
 * group, also where hbltile itself packs by a subgroup. */
#include "hbl/packed.h"

#include "base/integer.h"
#include "loopnest/counting/region.h"
#include "loopnest/draft.h"
#include "loopnest/invariance.h"

#include <math.h>

enum { MAX_CONDITIONS = 32 };

typedef struct {
    int count;
    affine *forms;
} form_list;

static bool has_form(const form_list *list, const affine *f)
{
    for (int k = 0; k < list->count; k++)
        if (affine_equal(&list->forms[k], f))
            return true;
    return false;
}

static void add_form(arena *a, form_list *list, affine f)
{
    if (!has_form(list, &f))
        *ARENA_PUSH(a, list->forms, list->count) = f;
}

static affine negated(const affine *f)
{
    affine minus = {0};
    affine_add_multiple(&minus, -1, f);
    return minus;
}

/* A tie is listed as a difference of subscripts that is 0 there, with its first coefficient positive. */
static void add_tie(arena *a, form_list *ties, const affine *first, const affine *second)
{
    affine difference = *first;
    affine_add_multiple(&difference, -1, second);
    const loop_set loops = affine_loops(&difference);
    add_form(a, ties, loops && difference.coefficient[__builtin_ctz(loops)] < 0 ? negated(&difference) : difference);
}

/* Where two items are equal, the first subscript of one is among those of the other's first part. The converse holds
 * for items of one axis, whose ties are the certain ones. */
static void add_ties(arena *a, form_list *ties, const reference *r, const fold *f, bool only_certain)
{
    for (int k = 0; k < f->items * f->parts; k++)
        add_ties(a, ties, r, &f->children[k], only_certain);
    if (!f->items || f->sign > 0 || (only_certain && (f->parts > 1 || f->children->items)))
        return;
    for (int first = 0; first < f->items * f->parts; first += f->parts)
        for (int second = first + f->parts; second < f->items * f->parts; second += f->parts)
            for (uint32_t axes = fold_variables(&f->children[second]); axes; axes &= axes - 1)
                add_tie(a, ties, &r->subscripts[fold_first_variable(&f->children[first])],
                        &r->subscripts[__builtin_ctz(axes)]);
}

static bool packs_whole_group(const symmetry *s)
{
    double order = 1;
    for (int axis = 0; axis < s->packing.rank; axis++)
        order *= fold_order(&s->packing.axes[axis]);
    return order >= s->order;
}

/* Without folds to go by: a member that negates an element and leaves it in place moves two equal subscripts. */
static void add_all_pairs(arena *a, form_list *ties, const reference *r, const symmetry *s)
{
    bool negates = false;
    for (int k = 0; k < s->generators.count; k++)
        negates |= s->generators.members[k].sign < 0;
    for (uint32_t first = negates ? symmetry_axes(s) : 0; first; first &= first - 1)
        for (uint32_t second = first & (first - 1); second; second &= second - 1)
            add_tie(a, ties, &r->subscripts[__builtin_ctz(first)], &r->subscripts[__builtin_ctz(second)]);
}

static void add_ties_of(arena *a, form_list *ties, const reference *r, bool only_certain)
{
    const symmetry *s = r->value->array->symmetry;
    for (int axis = 0; s && axis < s->packing.rank; axis++)
        add_ties(a, ties, r, &s->packing.axes[axis], only_certain);
    if (s && !only_certain && !packs_whole_group(s))
        add_all_pairs(a, ties, r, s);
}

/* At least the share of the ties in the box, and in any slice of it in which each has a loop left. */
static long double share_of_ties(const nest *n, const form_list *ties)
{
    long double share = 0;
    for (const affine *f = ties->forms; f < ties->forms + ties->count; f++) {
        int64_t shortest = INT64_MAX;
        FOR_EACH_LOOP (l, affine_loops(f))
            shortest = min64(shortest, n->loops[l].extent);
        share += !affine_loops(f) ? f->constant == 0 : 1.0L / (long double)max64(shortest, 1);
    }
    return share * (1 + 1e-15L);
}

static bool keeps_fold(invariance *v, const fold *f)
{
    bool keeps = true;
    for (int item = 0; keeps && item + 1 < f->items; item++) {
        const permutation exchange = fold_exchange(f, item);
        keeps = invariance_keeps(v, &exchange);
    }
    for (int k = 0; keeps && k < f->items * f->parts; k++)
        keeps = keeps_fold(v, &f->children[k]);
    return keeps;
}

/* The part of the result's group that the body is not known to keep. */
typedef struct {
    double order;
    uint32_t axes;
} subgroup;

static subgroup group_not_kept(arena *a, const nest *n)
{
    const symmetry *left = n->references[0].value->array->symmetry;
    subgroup g = {.order = 1};
    if (!left)
        return g;
    if (!packs_whole_group(left))
        return (subgroup){left->order, symmetry_axes(left)};
    const packing *known[NEST_MAX_REFERENCES] = {0};
    for (int r = 1; r < n->reference_count; r++)
        known[r] = symmetry_of_value(n->references[r].value) ? &n->references[r].value->array->symmetry->packing : NULL;
    invariance v = invariance_of(a, n, known);
    for (const fold *f = left->packing.axes; f < left->packing.axes + left->packing.rank; f++)
        if (!keeps_fold(&v, f))
            g = (subgroup){g.order * fold_order(f), g.axes | fold_variables(f)};
    return g;
}

/* The loops that are the only one of some subscript. */
static loop_set told_loops(const reference *r)
{
    loop_set told = 0;
    for (int axis = 0; axis < r->value->array->rank; axis++)
        if (__builtin_popcount(affine_loops(&r->subscripts[axis])) == 1)
            told |= affine_loops(&r->subscripts[axis]);
    return told;
}

/* A form with a moving loop and a summed one gives the subscripts of a word different numbers of points. */
typedef struct {
    arena *arena;
    const nest *nest;
    uint32_t axes;
    loop_set moving, summed;
    bool permutes_loops; /* each of the axes has a loop of its own, so that such forms have images */
} orbits;

static bool is_uneven(const orbits *o, const affine *f)
{
    return affine_loops(f) & o->moving && affine_loops(f) & o->summed;
}

/* Adds the images of the uneven forms under the group. False if they have none, or too many. */
static bool add_images(const orbits *o, form_list *list)
{
    const reference *left = o->nest->references;
    const permutation_list *generators = &left->value->array->symmetry->generators;
    for (int k = 0; k < list->count; k++) {
        const affine f = list->forms[k];
        if (!is_uneven(o, &f))
            continue;
        if (!o->permutes_loops || list->count > MAX_CONDITIONS)
            return false;
        for (const permutation *p = generators->members; p < generators->members + generators->count; p++) {
            affine image = f;
            for (uint32_t axes = o->axes; axes; axes &= axes - 1)
                image.coefficient[invariance_loop_on(o->nest, left, p->to[__builtin_ctz(axes)])] =
                    f.coefficient[invariance_loop_on(o->nest, left, __builtin_ctz(axes))];
            add_form(o->arena, list, image);
        }
    }
    return true;
}

static void add_borders(const orbits *o, form_list *constraints, const reference *r)
{
    for (int axis = 0; r->value->array->padded && axis < r->value->array->rank; axis++) {
        if (!is_uneven(o, &r->subscripts[axis]))
            continue;
        affine below_end = negated(&r->subscripts[axis]);
        below_end.constant += r->value->array->shape[axis] - 1;
        add_form(o->arena, constraints, r->subscripts[axis]);
        add_form(o->arena, constraints, below_end);
    }
}

/* At most the points of a part of the domain in which all the subscripts that reach one word have equally many. */
static long double common_points(arena *a, const nest *n, uint32_t axes)
{
    const reference *left = n->references;
    orbits o = {a, n, axes, .summed = all_loops(n) & ~told_loops(left), .permutes_loops = true};
    for (; axes; axes &= axes - 1) {
        const loop_set loops = affine_loops(&left->subscripts[__builtin_ctz(axes)]);
        o.permutes_loops &= invariance_loop_on(n, left, __builtin_ctz(axes)) >= 0 && !(loops & o.moving);
        o.moving |= loops;
    }
    for (int axis = 0; axis < left->value->array->rank; axis++)
        if (is_uneven(&o, &left->subscripts[axis]))
            return 0;
    form_list constraints = {0}, exclusions = {0};
    for (int k = 0; k < n->constraint_count; k++)
        add_form(a, &constraints, n->constraints[k]);
    for (int k = 0; k < n->exclusion_count; k++)
        add_form(a, &exclusions, n->exclusions[k]);
    for (int r = 1; r < n->reference_count; r++)
        add_borders(&o, &constraints, &n->references[r]);
    if (!add_images(&o, &constraints) || !add_images(&o, &exclusions))
        return 0;
    nest common = *n;
    common.constraint_count = constraints.count;
    common.constraints = constraints.forms;
    common.exclusion_count = exclusions.count;
    common.exclusions = exclusions.forms;
    return count_points_in_range(&common).at_least;
}

static long double points_of(const nest *n, loop_set loops)
{
    long double points = 1;
    FOR_EACH_LOOP (l, loops)
        points *= (long double)n->loops[l].extent;
    return points;
}

typedef struct {
    arena *arena;
    const nest *nest;
    form_list ties;
    double not_kept;
    long double points;
    bool is_box; /* every point of the box is in range and in the domain, and ties fill no slice of it */
} reduced_nest;

/* Whether each word that the reference names is needed: no other reference has a tie that could fill a slice of it. */
static bool reaches_all(const reduced_nest *d, const reference *r)
{
    const nest *n = d->nest;
    form_list own = {0}, others = {0};
    add_ties_of(d->arena, &own, r, true);
    for (const reference *q = n->references; q < n->references + n->reference_count; q++)
        if (!reference_equal(q, r))
            add_ties_of(d->arena, &others, q, false);
    for (int k = 0; k < others.count; k++)
        if (!(affine_loops(&others.forms[k]) & ~reference_loops(r)) && !has_form(&own, &others.forms[k]))
            return false;
    return d->is_box && (d->not_kept == 1 || r == n->references);
}

/* A subscript is reached by no more points than the loops have that it does not tell. */
static long double least_subscripts(const reduced_nest *d, const reference *r)
{
    return d->points / fmaxl(points_of(d->nest, all_loops(d->nest) & ~told_loops(r)), 1);
}

static void count_words(const reduced_nest *d, operand *o)
{
    const symmetry *s = o->array->symmetry;
    int64_t all = s ? 1 : INT64_MAX;
    for (int axis = 0; s && axis < s->packing.rank; axis++)
        all = saturating_mul(all, s->packing.axes[axis].extent);
    o->serves = s ? s->order : 1;
    const nest *n = d->nest;
    long double words = !d->ties.count && d->not_kept == 1 ? o->footprint.at_least / o->serves : 0;
    for (const reference *r = n->references; r < n->references + n->reference_count; r++) {
        if (r->value->array != o->array)
            continue;
        words = fmaxl(words, least_subscripts(d, r) / o->serves);
        if ((!s || (packs_whole_group(s) && reference_covers_array(r, n))) && reaches_all(d, r))
            words = fmaxl(words, s ? (long double)all : count_footprint(n, (int)(r - n->references)).at_least);
    }
    words = floorl(words);
    const int64_t high = min64(o->footprint.high, all), low = (int64_t)fminl(words, (long double)high);
    o->footprint = (tally){low, high, low == high && high < INT64_MAX, words};
}

bool packed_lower_counts(arena *a, factor_set *f)
{
    const nest *n = f->nest;
    reduced_nest d = {.arena = a, .nest = n};
    bool any = false;
    for (const reference *r = n->references; r < n->references + n->reference_count; r++) {
        any |= r->value->array->symmetry != NULL;
        add_ties_of(a, &d.ties, r, false);
    }
    if (!any)
        return false;
    const long double box = points_of(n, all_loops(n)), tied = share_of_ties(n, &d.ties);
    const subgroup g = group_not_kept(a, n);
    /* The result's own ties are ties of each subscript of a word. Any other may be one of just those that run. */
    form_list own = {0};
    add_ties_of(a, &own, n->references, false);
    const long double own_tied = share_of_ties(n, &own);
    const long double common = g.axes ? common_points(a, n, g.axes) : f->points.at_least;
    d.not_kept = g.order;
    d.points = floorl(fmaxl(((common - box * own_tied) / g.order) - (box * (tied - own_tied)), 0));
    d.is_box = box > 0 && f->points.at_least == box && tied < 1;
    for (operand *o = f->operands; o < f->operands + f->operand_count; o++)
        count_words(&d, o);
    f->points.exact &= d.points == f->points.at_least;
    f->points.at_least = d.points;
    f->points.low = (int64_t)fminl(d.points, (long double)f->points.low);
    return true;
}
