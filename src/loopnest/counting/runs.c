#include "loopnest/counting/runs.h"

#include "base/integer.h"

#include <stdlib.h>

static bool add_run(run_set *set, int64_t start, int64_t length)
{
    int64_t first = floor_div(start, set->modulus);
    *ARENA_PUSH(set->arena, set->runs, set->count) = (run){start - first * set->modulus, first, first + length - 1};
    return --*set->budget >= 0;
}

static bool add_progression(run_set *set, int64_t start, int64_t stride, int64_t length)
{
    int64_t period = stride && set->modulus % stride == 0 ? set->modulus / stride : length;
    for (int64_t k = 0; k < min64(period, length); k++)
        if (!add_run(set, start + k * stride, ceil_div(length - k, period)))
            return false;
    return true;
}

static int compare_runs(const void *left, const void *right)
{
    const run *a = left, *b = right;
    if (a->residue != b->residue)
        return a->residue < b->residue ? -1 : 1;
    return (a->first > b->first) - (a->first < b->first);
}

static void merge(run_set *set)
{
    if (set->count < 2)
        return;
    qsort(set->runs, (size_t)set->count, sizeof *set->runs, compare_runs);
    int kept = 0;
    for (int k = 1; k < set->count; k++) {
        run *last = &set->runs[kept], next = set->runs[k];
        if (next.residue == last->residue && next.first <= last->last + 1)
            last->last = max64(last->last, next.last);
        else
            set->runs[++kept] = next;
    }
    set->count = kept + 1;
}

/* Adds 0, stride, ..., (length - 1) * stride to every member, doubling the range covered each time. */
static bool spread(run_set *set, int64_t stride, int64_t length)
{
    for (int64_t covered = 1; covered < length;) {
        int64_t step = min64(covered, length - covered);
        for (int k = 0, count = set->count; k < count; k++) {
            run r = set->runs[k];
            if (!add_run(set, r.residue + r.first * set->modulus + step * stride, r.last - r.first + 1))
                return false;
        }
        merge(set);
        covered += step;
    }
    return true;
}

/* Takes the outer loops value by value; the values of the inner one are then an interval. */
static bool enumerate(run_set *set, region r, const affine *f, loop_set outer, int inner)
{
    if (--*set->budget < 0)
        return false;
    if (!region_tighten(&r))
        return true;
    if (!outer)
        return add_progression(set, region_range(&r, f).low, abs64(f->coefficient[inner]),
                               interval_length(r.box[inner]));
    int l = __builtin_ctz(outer);
    for (interval values = r.box[l]; values.low <= values.high; values.low++) {
        r.box[l] = (interval){values.low, values.low};
        if (!enumerate(set, r, f, outer & ~LOOP_BIT(l), inner))
            return false;
    }
    return true;
}

int64_t runs_natural_modulus(const region *r, const affine *f)
{
    loop_set loops = affine_loops(f) & region_free_loops(r);
    return loops ? abs64(f->coefficient[region_longest(r, loops)]) : 1;
}

bool runs_of_values(run_set *set, const region *r, const affine *f)
{
    loop_set loops = affine_loops(f) & region_free_loops(r), constrained = 0;
    if (!loops)
        return add_run(set, region_range(r, f).low, 1);
    for (int c = 0; c < r->constraint_count; c++)
        constrained |= region_constraint_loops(r, c);
    int inner = region_longest(r, loops);
    loop_set outer = region_linked(r, loops) & constrained & ~LOOP_BIT(inner);
    /* The other loops stay free, so each progression starts where they give f its least value. */
    if (!enumerate(set, *r, f, outer, inner))
        return false;
    merge(set);
    FOR_EACH_LOOP (l, loops & ~outer & ~LOOP_BIT(inner))
        if (!spread(set, abs64(f->coefficient[l]), interval_length(r->box[l])))
            return false;
    return true;
}
