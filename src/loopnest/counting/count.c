/* A footprint is a product over groups of axes that share no loop. A group has a closed form if at most one direction
 * leaves its subscripts unchanged; otherwise its elements are listed as runs, and if those are too many, bracketed. */
#include "loopnest/counting/count.h"

#include "base/integer.h"
#include "loopnest/counting/runs.h"
#include "loopnest/counting/shadow.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { RUN_BUDGET = 1 << 19, MAX_CLASS_PAIRS = 1 << 18, MAX_MODULUS_GROWTH = 4096 };

typedef uint32_t axis_set;

/* A reference, and the points at which it is in range. */
typedef struct {
    const reference *ref;
    region points;
    int64_t run_budget; /* for one group of axes; less in a nest of very many references */
} reach;

static tally tally_of(amount x)
{
    const long double ceiling = (long double)INT64_MAX;
    return (tally){(int64_t)fminl(x.low, ceiling), (int64_t)fminl(x.high, ceiling),
                   x.low == x.high && x.high <= ceiling, x.low};
}

static tally count_points(const nest *n, int reference_count)
{
    arena scratch = {0};
    int all[NEST_MAX_REFERENCES];
    for (int r = 0; r < reference_count; r++)
        all[r] = r;
    region hull = region_of(&scratch, n, all, reference_count), parts[SHADOW_MAX_PARTS];
    int count = shadow_cut(&scratch, &hull, n->exclusions, n->exclusion_count, parts);
    amount total = {0, count ? 0 : region_count(&hull, ~(loop_set)0).high};
    for (int p = 0; p < count; p++) {
        amount part = region_count(&parts[p], ~(loop_set)0);
        total = (amount){total.low + part.low, total.high + part.high};
    }
    arena_free(&scratch);
    return tally_of(total);
}

tally count_iterations(const nest *n)
{
    return count_points(n, 0);
}

tally count_points_in_range(const nest *n)
{
    return count_points(n, n->reference_count);
}

static loop_set loops_of_axes(const reach *x, axis_set axes)
{
    loop_set loops = 0;
    FOR_EACH_LOOP (axis, axes)
        loops |= affine_loops(&x->ref->subscripts[axis]);
    return region_linked(&x->points, loops & region_free_loops(&x->points));
}

/* Takes from `axes` the first, with those that do not vary independently of it in some reference. */
static axis_set take_axis_group(const reach *reaches, int count, axis_set *axes)
{
    axis_set group = *axes & -*axes;
    for (axis_set before = 0; before != group;) {
        before = group;
        for (int k = 0; k < count; k++) {
            loop_set loops = loops_of_axes(&reaches[k], group);
            FOR_EACH_LOOP (axis, *axes)
                if (affine_loops(&reaches[k].ref->subscripts[axis]) & loops)
                    group |= LOOP_BIT(axis);
        }
    }
    *axes &= ~group;
    return group;
}

/* A column of the subscripts' matrix, above the combination of loops that it stands for. */
typedef struct {
    int64_t entry[ARRAY_MAX_RANK + NEST_MAX_LOOPS];
} column;

/* Euclid's algorithm on two columns, which leaves 0 in this row of the second. False on overflow. */
static bool clear_entry(column *pivot, column *other, int row)
{
    while (other->entry[row]) {
        int64_t quotient = pivot->entry[row] / other->entry[row], product;
        column rest;
        for (int k = 0; k < ARRAY_MAX_RANK + NEST_MAX_LOOPS; k++)
            if (!checked_mul(-quotient, other->entry[k], &product) ||
                !checked_add(pivot->entry[k], product, &rest.entry[k]) || rest.entry[k] == INT64_MIN)
                return false;
        *pivot = *other;
        *other = rest;
    }
    return true;
}

/* True if the steps in these loops that change none of the axes are the multiples of one, `step`, which may be 0. */
static bool kernel_is_cyclic(const reference *ref, axis_set axes, loop_set loops, int64_t *step)
{
    column columns[NEST_MAX_LOOPS];
    int count = 0, rank = 0;
    FOR_EACH_LOOP (l, loops) {
        columns[count] = (column){0};
        columns[count].entry[ARRAY_MAX_RANK + l] = 1;
        FOR_EACH_LOOP (axis, axes)
            columns[count].entry[axis] = ref->subscripts[axis].coefficient[l];
        count++;
    }
    FOR_EACH_LOOP (axis, axes) {
        for (int c = rank + 1; c < count; c++)
            if (!clear_entry(&columns[rank], &columns[c], axis))
                return false;
        rank += rank < count && columns[rank].entry[axis];
    }
    for (int l = 0; l < NEST_MAX_LOOPS; l++)
        step[l] = rank < count ? columns[rank].entry[ARRAY_MAX_RANK + l] : 0;
    return count - rank <= 1;
}

/* The points x for which x + step is a point too. */
static amount count_with_successor(arena *a, region points, loop_set loops, const int64_t *step)
{
    bool moves = false;
    points.constraints = ARENA_COPY(a, points.constraints, points.constraint_count);
    FOR_EACH_LOOP (l, loops) {
        if (abs64(step[l]) >= interval_length(points.box[l]))
            return (amount){0, 0};
        points.box[l].low -= min64(step[l], 0);
        points.box[l].high -= max64(step[l], 0);
        moves |= step[l] != 0;
    }
    for (int c = 0; c < points.constraint_count; c++) {
        int64_t change = 0;
        FOR_EACH_LOOP (l, loops)
            change += points.constraints[c].coefficient[l] * step[l];
        points.constraints[c].constant += min64(change, 0);
    }
    return moves ? region_count(&points, loops) : (amount){0, 0};
}

/* The region is convex, so the points that reach one element follow one another by the kernel's step, and exactly one
 * of them has no successor. */
static amount closed_form(arena *a, const reach *x, axis_set axes, loop_set loops)
{
    amount points = region_count(&x->points, loops);
    int64_t step[NEST_MAX_LOOPS];
    if (!kernel_is_cyclic(x->ref, axes, loops, step))
        return (amount){fminl(points.low, 1), points.high};
    amount repeats = count_with_successor(a, x->points, loops, step);
    if (repeats.high > 0 && points.high > (long double)INT64_MAX) /* the difference would be all rounding */
        return (amount){fminl(points.low, 1), points.high};
    return (amount){fmaxl(points.low - repeats.high, fminl(points.low, 1)), points.high - repeats.low};
}

/* A lower count: the elements reached when short loops are held at their middles, so that a closed form applies. */
static long double slice_elements(arena *a, reach slice, axis_set axes, loop_set loops)
{
    loop_set kept = 0;
    long double points = 1;
    for (loop_set rest = loops; rest;) {
        int l = region_longest(&slice.points, rest);
        interval *values = &slice.points.box[l];
        int64_t step[NEST_MAX_LOOPS];
        rest &= ~LOOP_BIT(l);
        long double more = points * (long double)interval_length(*values);
        if (kernel_is_cyclic(slice.ref, axes, kept | LOOP_BIT(l), step) &&
            (more <= (long double)INT64_MAX || !step[l])) {
            kept |= LOOP_BIT(l);
            points = more;
        } else {
            values->low = values->high = values->low + (values->high - values->low) / 2;
        }
    }
    return closed_form(a, &slice, axes, kept).low;
}

/* The subscripts that the references can take on an axis. */
static interval axis_range(const reach *reaches, int count, int axis)
{
    interval hull = {INT64_MAX, INT64_MIN};
    for (int k = 0; k < count; k++) {
        interval range = region_range(&reaches[k].points, &reaches[k].ref->subscripts[axis]);
        hull = (interval){min64(hull.low, range.low), max64(hull.high, range.high)};
    }
    return hull;
}

static long double bounding_box(const reach *reaches, int count, axis_set axes)
{
    long double elements = 1;
    FOR_EACH_LOOP (axis, axes) {
        interval range = axis_range(reaches, count, axis);
        int64_t last = reaches->ref->value->array->shape[axis] - 1;
        elements *= (long double)max64(min64(range.high, last) - max64(range.low, 0) + 1, 0);
    }
    return elements;
}

/* Forms that number the elements of these axes alike for all the references. NULL if the numbers are too large. */
static affine *number_elements(arena *a, const reach *reaches, int count, axis_set axes)
{
    affine *forms = ARENA_NEW(a, affine, count);
    int64_t stride = 1;
    FOR_EACH_LOOP (axis, axes) {
        interval range = axis_range(reaches, count, axis);
        int64_t span = max64(range.high, 0) - min64(range.low, 0) + 1;
        for (int k = 0; k < count; k++) {
            const affine *f = &reaches[k].ref->subscripts[axis];
            span = max64(span, abs64(f->constant));
            for (int l = 0; l < reaches[k].points.loop_count; l++)
                span = max64(span, saturating_mul(abs64(f->coefficient[l]), max64(reaches[k].points.box[l].high, 1)));
        }
        if (saturating_mul(stride, span) > NEST_MAX_MAGNITUDE)
            return NULL;
        for (int k = 0; k < count; k++)
            affine_add_multiple(&forms[k], stride, &reaches[k].ref->subscripts[axis]);
        stride *= interval_length(range);
    }
    return forms;
}

/* So many elements are reached by just these references. */
typedef struct {
    uint64_t references[NEST_MAX_REFERENCES / 64];
    long double elements;
} element_class;

typedef struct {
    int count;
    element_class *classes;
} partition;

static int compare_classes(const void *left, const void *right)
{
    const element_class *a = left, *b = right;
    return memcmp(a->references, b->references, sizeof a->references);
}

static void add_class(arena *a, partition *p, element_class c)
{
    if (!compare_classes(&c, &(element_class){0}))
        return;
    if (p->count && !compare_classes(&c, &p->classes[p->count - 1]))
        p->classes[p->count - 1].elements += c.elements;
    else
        *ARENA_PUSH(a, p->classes, p->count) = c;
}

static partition merge_classes(arena *a, partition p)
{
    partition merged = {0};
    if (p.count)
        qsort(p.classes, (size_t)p.count, sizeof *p.classes, compare_classes);
    for (int c = 0; c < p.count; c++)
        add_class(a, &merged, p.classes[c]);
    return merged;
}

/* Where a reference's run starts, or just after it ends. */
typedef struct {
    int64_t residue, at;
    int reference;
} run_edge;

static int compare_edges(const void *left, const void *right)
{
    const run_edge *a = left, *b = right;
    if (a->residue != b->residue)
        return a->residue < b->residue ? -1 : 1;
    return (a->at > b->at) - (a->at < b->at);
}

static int64_t common_modulus(const reach *reaches, const affine *forms, int count)
{
    int64_t first = runs_natural_modulus(&reaches[0].points, &forms[0]), modulus = first;
    for (int k = 1; k < count; k++) {
        int64_t own = runs_natural_modulus(&reaches[k].points, &forms[k]);
        int64_t multiple = saturating_mul(modulus / gcd64(modulus, own), own);
        if (multiple <= NEST_MAX_MAGNITUDE && multiple / first <= MAX_MODULUS_GROWTH)
            modulus = multiple;
    }
    return modulus;
}

/* Sorts the elements of one group of axes by the references that reach them; false if they take too many runs. */
static bool classify(arena *a, const reach *reaches, int count, axis_set axes, partition *p)
{
    const affine *forms = number_elements(a, reaches, count, axes);
    if (!forms)
        return false;
    int64_t budget = reaches->run_budget, modulus = common_modulus(reaches, forms, count);
    run_edge *edges = NULL;
    int edge_count = 0;
    for (int k = 0; k < count; k++) {
        run_set set = {.arena = a, .modulus = modulus, .budget = &budget};
        if (!runs_of_values(&set, &reaches[k].points, &forms[k]))
            return false;
        for (const run *r = set.runs; set.count--; r++) {
            *ARENA_PUSH(a, edges, edge_count) = (run_edge){r->residue, r->first, k};
            *ARENA_PUSH(a, edges, edge_count) = (run_edge){r->residue, r->last + 1, k};
        }
    }
    if (count > 1 && edges)
        qsort(edges, (size_t)edge_count, sizeof *edges, compare_edges);
    element_class open = {0};
    *p = (partition){0};
    for (int e = 0; e + 1 < edge_count; e++) {
        open.references[edges[e].reference / 64] ^= UINT64_C(1) << edges[e].reference % 64;
        open.elements = (long double)(edges[e + 1].at - edges[e].at);
        if (open.elements > 0)
            add_class(a, p, open);
    }
    *p = merge_classes(a, *p);
    return true;
}

/* An element is reached by a reference if each of its groups of subscripts is. Every reference has a point. */
static bool count_by_runs(arena *a, const reach *reaches, int count, axis_set axes, amount *total)
{
    element_class everything = {.elements = 1};
    memset(everything.references, 0xff, sizeof everything.references);
    partition so_far = {1, &everything};
    while (axes) {
        partition group, product = {0};
        if (!classify(a, reaches, count, take_axis_group(reaches, count, &axes), &group) ||
            (int64_t)so_far.count * group.count > MAX_CLASS_PAIRS)
            return false;
        for (int c = 0; c < so_far.count * group.count; c++) {
            element_class both = so_far.classes[c / group.count];
            for (int word = 0; word < NEST_MAX_REFERENCES / 64; word++)
                both.references[word] &= group.classes[c % group.count].references[word];
            both.elements *= group.classes[c % group.count].elements;
            add_class(a, &product, both);
        }
        so_far = merge_classes(a, product);
    }
    *total = (amount){0, 0};
    for (int c = 0; c < so_far.count; c++)
        total->high = total->low += so_far.classes[c].elements;
    return true;
}

static amount single_footprint(arena *a, const reach *x, axis_set axes)
{
    amount others = region_count(&x->points, ~loops_of_axes(x, axes));
    amount product = {fminl(others.low, 1), fminl(others.high, 1)};
    while (axes) {
        axis_set group = take_axis_group(x, 1, &axes);
        loop_set loops = loops_of_axes(x, group);
        amount part = closed_form(a, x, group, loops);
        if (part.low < part.high && !count_by_runs(a, x, 1, group, &part)) {
            part.low = fmaxl(part.low, slice_elements(a, *x, group, loops));
            part.high = fminl(part.high, bounding_box(x, 1, group));
        }
        product.low *= part.low;
        product.high *= part.high;
    }
    return product;
}

static amount joint_footprint(arena *a, const reach *reaches, int count)
{
    axis_set axes = (axis_set)((UINT64_C(1) << reaches->ref->value->array->rank) - 1);
    bool all_have_points = true;
    for (int k = 0; count > 1 && k < count; k++)
        all_have_points = all_have_points && region_count(&reaches[k].points, ~(loop_set)0).low > 0;
    amount total = {0, 0};
    if (count > 1 && all_have_points && count_by_runs(a, reaches, count, axes, &total))
        return total;
    enum { COUNTED_ALONE = 8 }; /* keeps the time capped however many references there are */
    for (int k = 0; k < count; k++) {
        arena scratch = {0};
        amount own = k < COUNTED_ALONE ? single_footprint(&scratch, &reaches[k], axes)
                                       : (amount){0, bounding_box(&reaches[k], 1, axes)};
        arena_free(&scratch);
        total = (amount){fmaxl(total.low, own.low), total.high + own.high};
    }
    total.high = fminl(total.high, bounding_box(reaches, count, axes));
    return total;
}

static bool same_subscripts(const reference *r, const reference *s)
{
    return reference_equal(r, &(reference){r->value, s->subscripts});
}

/* Drops the loops that the reference lacks, if it is known exactly what their constraints leave of the others. */
static void forget_other_loops(arena *a, reach *x)
{
    bool exact;
    loop_set own = reference_loops(x->ref);
    region shadow = shadow_of(a, &x->points, own, &exact);
    for (int l = 0; l < shadow.loop_count; l++)
        if (!(own & LOOP_BIT(l)))
            shadow.box[l].high = shadow.box[l].low;
    if (exact)
        x->points = shadow;
}

typedef struct {
    int count;
    reach *items;
    bool is_short; /* it stands for points that it could not list, and may have too many */
} reach_list;

/* One for each convex part of the domain in which the reference reaches something. */
static void add_reaches(arena *a, const nest *n, int r, int listed, reach_list *list)
{
    region hull = region_of(a, n, &r, 1), parts[SHADOW_MAX_PARTS];
    int count = shadow_cut(a, &hull, n->exclusions, n->exclusion_count, parts);
    if (!count || count * listed > NEST_MAX_REFERENCES) {
        list->is_short = true;
        parts[0] = hull;
        count = 1;
    }
    for (int p = 0; p < count; p++) {
        reach x = {&n->references[r], parts[p], RUN_BUDGET / ceil_div(n->reference_count, 8L * listed)};
        if (!region_tighten(&x.points))
            continue;
        if (n->constraint_count || n->exclusion_count)
            forget_other_loops(a, &x);
        if (region_tighten(&x.points) && (listed * count == 1 || region_count(&x.points, ~(loop_set)0).high > 0))
            *ARENA_PUSH(a, list->items, list->count) = x;
    }
}

/* Whether each element tells on which side of the exclusions its points are, so that the parts share none. */
static bool tells_parts_apart(const nest *n, const reference *r)
{
    loop_set untold = 0;
    for (int e = 0; e < n->exclusion_count; e++)
        untold |= affine_loops(&n->exclusions[e]);
    for (int axis = 0; axis < r->value->array->rank; axis++)
        if (__builtin_popcount(affine_loops(&r->subscripts[axis])) == 1)
            untold &= ~affine_loops(&r->subscripts[axis]);
    return !untold;
}

tally count_joint_footprint(const nest *n, const int *references, int reference_count)
{
    arena scratch = {0};
    reach_list all = {0};
    int distinct = 0;
    for (int k = 0; k < reference_count; k++) {
        int first = 0;
        while (first < k && !same_subscripts(&n->references[references[first]], &n->references[references[k]]))
            first++;
        distinct += first == k;
        if (first == k)
            add_reaches(&scratch, n, references[k], reference_count, &all);
    }
    int together = distinct == 1 && tells_parts_apart(n, &n->references[references[0]]) ? 1 : all.count;
    amount total = {0, 0};
    for (int k = 0; k < all.count; k += together) {
        amount part = joint_footprint(&scratch, &all.items[k], together);
        total = (amount){all.is_short ? 0 : total.low + part.low, total.high + part.high};
    }
    arena_free(&scratch);
    return tally_of(total);
}

tally count_footprint(const nest *n, int r)
{
    return count_joint_footprint(n, &r, 1);
}

tally count_array_footprint(const nest *n, const array *of)
{
    int references[NEST_MAX_REFERENCES], count = 0;
    for (int r = 0; r < n->reference_count; r++)
        if (n->references[r].value->array == of)
            references[count++] = r;
    return count_joint_footprint(n, references, count);
}
