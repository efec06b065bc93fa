/* An execution may leave out a point in three ways.
 *
 * - It reaches a tie of an antisymmetric group, which has no word. Such points are not counted.
 * - A permutation that keeps the body takes it to a point that runs. The two touch the same words, so a segment may be
 *   credited with both, and all points count.
 * - It lies outside the result's unique part, in a group that the body is not known to keep. Of those points one in
 *   every |G| counts.
 *
 * The points credited to a segment with x words of an array reach at most |G| x of its subscripts. */
#include "hbl/packed.h"

#include "base/integer.h"
#include "loopnest/draft.h"
#include "loopnest/invariance.h"
#include "loopnest/region.h"

#include <math.h>

/* Differences of subscripts, which are 0 at a tie; each once. */
typedef struct {
    int count;
    affine *forms;
} tie_list;

static void add_tie(arena *a, tie_list *ties, const affine *first, const affine *second)
{
    affine difference = *first, reverse = *second;
    affine_add_multiple(&difference, -1, second);
    affine_add_multiple(&reverse, -1, first);
    for (int k = 0; k < ties->count; k++)
        if (affine_equal(&ties->forms[k], &difference) || affine_equal(&ties->forms[k], &reverse))
            return;
    *ARENA_PUSH(a, ties->forms, ties->count) = difference;
}

/* Where two items are equal, the first subscript of one is among those of the other's first part. */
static void add_ties(arena *a, tie_list *ties, const reference *r, const fold *f)
{
    for (int k = 0; k < f->items * f->parts; k++)
        add_ties(a, ties, r, &f->children[k]);
    for (int first = 0; f->sign < 0 && first < f->items * f->parts; first += f->parts)
        for (int second = first + f->parts; second < f->items * f->parts; second += f->parts)
            for (uint32_t axes = fold_variables(&f->children[second]); axes; axes &= axes - 1)
                add_tie(a, ties, &r->subscripts[fold_first_variable(&f->children[first])],
                        &r->subscripts[__builtin_ctz(axes)]);
}

static void add_ties_of(arena *a, tie_list *ties, const reference *r)
{
    const symmetry *s = r->value->array->symmetry;
    for (int axis = 0; s && axis < s->packing.rank; axis++)
        add_ties(a, ties, r, &s->packing.axes[axis]);
}

/* At least the share of the ties in the box, and in any slice of it in which each has a loop left. */
static long double share_of_ties(const nest *n, const tie_list *ties)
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

static double order_not_kept(arena *a, const nest *n)
{
    const symmetry *left = n->references[0].value->array->symmetry;
    const packing *known[NEST_MAX_REFERENCES] = {0};
    for (int r = 1; r < n->reference_count; r++)
        known[r] = symmetry_of_value(n->references[r].value) ? &n->references[r].value->array->symmetry->packing : NULL;
    invariance v = invariance_of(a, n, known);
    double order = 1;
    for (int axis = 0; left && axis < left->packing.rank; axis++)
        order *= keeps_fold(&v, &left->packing.axes[axis]) ? 1 : fold_order(&left->packing.axes[axis]);
    return order;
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
    tie_list ties;
    double not_kept;
    long double points;
    bool is_box; /* every point of the box is in range and in the domain, and ties fill no slice of it */
} reduced_nest;

/* Whether a point that counts reaches each subscript of the reference, but for the reference's own ties. */
static bool reaches_all(const reduced_nest *d, const reference *r)
{
    tie_list own = {0};
    add_ties_of(d->arena, &own, r);
    int inside = 0;
    for (const affine *f = d->ties.forms; f < d->ties.forms + d->ties.count; f++)
        inside += !(affine_loops(f) & ~reference_loops(r));
    return d->is_box && inside == own.count && (d->not_kept == 1 || r == d->nest->references);
}

/* A subscript is reached by no more points than the loops have that it does not tell. */
static long double least_subscripts(const reduced_nest *d, const reference *r)
{
    loop_set told = 0;
    for (int axis = 0; axis < r->value->array->rank; axis++)
        if (__builtin_popcount(affine_loops(&r->subscripts[axis])) == 1)
            told |= affine_loops(&r->subscripts[axis]);
    return d->points / fmaxl(points_of(d->nest, all_loops(d->nest) & ~told), 1);
}

static void count_words(const reduced_nest *d, operand *o)
{
    const symmetry *s = o->array->symmetry;
    int64_t all = s ? 1 : INT64_MAX;
    for (int axis = 0; s && axis < s->packing.rank; axis++) {
        o->serves *= fold_order(&s->packing.axes[axis]);
        all = saturating_mul(all, s->packing.axes[axis].extent);
    }
    const nest *n = d->nest;
    long double words = !d->ties.count && d->not_kept == 1 ? o->footprint.at_least / o->serves : 0;
    for (const reference *r = n->references; r < n->references + n->reference_count; r++) {
        if (r->value->array != o->array)
            continue;
        words = fmaxl(words, least_subscripts(d, r) / o->serves);
        if (reaches_all(d, r) && (!s || reference_covers_array(r, n)))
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
        add_ties_of(a, &d.ties, r);
    }
    if (!any)
        return false;
    const long double box = points_of(n, all_loops(n)), tied = share_of_ties(n, &d.ties);
    d.not_kept = order_not_kept(a, n);
    d.points = floorl(fmaxl(f->points.at_least - box * tied, 0) / d.not_kept);
    d.is_box = box > 0 && f->points.at_least == box && tied < 1;
    for (operand *o = f->operands; o < f->operands + f->operand_count; o++)
        count_words(&d, o);
    f->points.exact &= d.points == f->points.at_least;
    f->points.at_least = d.points;
    f->points.low = (int64_t)fminl(d.points, (long double)f->points.low);
    return true;
}
