#include "tiler/point_set.h"

#include "base/integer.h"

enum { SEARCH_STEPS = 4096 };

point_set point_set_of(arena *a, const nest *n)
{
    point_set set = {region_of(a, n, NULL, 0), n->exclusion_count, ARENA_NEW(a, point_test, n->exclusion_count)};
    for (int e = 0; e < n->exclusion_count; e++)
        set.tests[e].form = n->exclusions[e];
    return set;
}

static int64_t residue(int64_t number, int64_t modulo)
{
    return number - floor_div(number, modulo) * modulo;
}

point_set point_set_within(arena *a, point_set set, const affine *form, int64_t modulo, interval values)
{
    if (modulo) {
        point_test *tests = ARENA_NEW(a, point_test, set.test_count + 1), *added = &tests[set.test_count];
        for (int t = 0; t < set.test_count; t++)
            tests[t] = set.tests[t];
        *added = (point_test){*form, modulo, values};
        for (int l = 0; l < set.region.loop_count; l++)
            added->form.coefficient[l] %= modulo;
        return (point_set){set.region, set.test_count + 1, tests};
    }
    affine *constraints = ARENA_NEW(a, affine, set.region.constraint_count + 2);
    int count = 0;
    for (int c = 0; c < set.region.constraint_count; c++)
        if (region_range(&set.region, &set.region.constraints[c]).low < 0)
            constraints[count++] = set.region.constraints[c];
    constraints[count].constant = -values.low;
    affine_add_multiple(&constraints[count++], 1, form);
    constraints[count].constant = values.high;
    affine_add_multiple(&constraints[count++], -1, form);
    set.region.constraints = constraints;
    set.region.constraint_count = count;
    return set;
}

point_set point_set_in_array(arena *a, point_set set, const reference *r)
{
    const array *of = r->value->array;
    for (int axis = 0; of->padded && axis < of->rank; axis++)
        set = point_set_within(a, set, &r->subscripts[axis], 0, (interval){0, of->shape[axis] - 1});
    return set;
}

typedef enum { FAILS, HOLDS, OPEN } verdict;

static verdict judge(const point_test *test, const region *r)
{
    const interval range = region_range(r, &test->form);
    if (!test->modulo)
        return range.low > 0 || range.high < 0 ? HOLDS : range.low == range.high ? FAILS : OPEN;
    const int64_t first = residue(range.low, test->modulo), last = first + range.high - range.low;
    if (interval_length(test->allowed) >= test->modulo || (first >= test->allowed.low && last <= test->allowed.high))
        return HOLDS;
    return last < test->allowed.low + (first > test->allowed.high ? test->modulo : 0) ? FAILS : OPEN;
}

bool point_set_settle(point_set *set, loop_set *open)
{
    if (!region_tighten(&set->region))
        return false;
    *open = 0;
    for (int c = 0; c < set->region.constraint_count; c++)
        *open |= region_constraint_loops(&set->region, c);
    for (int t = 0; t < set->test_count; t++) {
        const verdict v = judge(&set->tests[t], &set->region);
        if (v == FAILS)
            return false;
        if (v == OPEN)
            *open |= affine_loops(&set->tests[t].form) & region_free_loops(&set->region);
    }
    return true;
}

static int64_t middle(interval values)
{
    return values.low + (values.high - values.low) / 2;
}

bool point_set_find(const point_set *set, int64_t *budget, int64_t *point)
{
    point_set part = *set;
    loop_set open;
    if (--*budget < 0 || !point_set_settle(&part, &open))
        return false;
    if (!open) {
        for (int l = 0; l < part.region.loop_count; l++)
            point[l] = middle(part.region.box[l]);
        return true;
    }
    interval *values = &part.region.box[__builtin_ctz(open)];
    const int64_t at = middle(*values);
    const interval thirds[] = {{at, at}, {values->low, at - 1}, {at + 1, values->high}};
    for (int k = 0; k < 3; k++) {
        *values = thirds[k];
        if (point_set_find(&part, budget, point))
            return true;
    }
    return false;
}

/* The value of the form at some point of the set. */
static bool find_value(const point_set *set, const affine *form, int64_t modulo, int64_t *found)
{
    int64_t point[NEST_MAX_LOOPS] = {0}, budget = SEARCH_STEPS;
    if (!point_set_find(set, &budget, point))
        return false;
    *found = form->constant;
    for (int l = 0; l < set->region.loop_count; l++)
        *found += form->coefficient[l] * point[l];
    if (modulo)
        *found = residue(*found, modulo);
    return true;
}

/* Bisects between a value that the form takes and a limit that it cannot pass, which is tried first. */
static int64_t farthest(arena *a, const point_set *set, const affine *form, int64_t modulo, int64_t taken,
                        int64_t limit)
{
    const int64_t inward = limit < taken ? 1 : -1;
    for (int64_t tried = limit; taken != limit; tried = limit + (taken - limit) / 2) {
        const point_set part =
            point_set_within(a, *set, form, modulo, (interval){min64(tried, limit), max64(tried, limit)});
        if (!find_value(&part, form, modulo, &taken))
            limit = tried + inward;
    }
    return taken;
}

bool point_set_range(const point_set *set, const affine *form, int64_t modulo, interval *range)
{
    point_set settled = *set;
    loop_set open;
    int64_t taken;
    if (!point_set_settle(&settled, &open) || !find_value(&settled, form, modulo, &taken))
        return false;
    *range = modulo ? (interval){0, modulo - 1} : region_range(&settled.region, form);
    if (modulo || (open & affine_loops(form))) {
        arena scratch = {0};
        *range = (interval){farthest(&scratch, &settled, form, modulo, taken, range->low),
                            farthest(&scratch, &settled, form, modulo, taken, range->high)};
        arena_free(&scratch);
    }
    return true;
}

/* Narrows the tile to one of the slabs that a loop cuts these values into, and the values to that slab's. */
static bool choose_slab(arena *a, const schedule_loop *cut, point_set *tile, interval *values)
{
    int64_t taken;
    if (!find_value(tile, &cut->along, cut->modulo, &taken))
        return false;
    const int64_t start = values->low + max64(taken - values->low, 0) / cut->step * cut->step;
    const interval slab = {start, start + min64(cut->step - 1, values->high - start)};
    if (interval_length(slab) < cut->step && start > values->low) {
        const interval before = {start - cut->step, start - 1};
        const point_set whole = point_set_within(a, *tile, &cut->along, cut->modulo, before);
        if (find_value(&whole, &cut->along, cut->modulo, &taken)) {
            *tile = whole;
            *values = before;
            return true;
        }
    }
    *tile = point_set_within(a, *tile, &cut->along, cut->modulo, slab);
    *values = slab;
    return true;
}

const point_set *point_set_tiles(arena *a, const nest *n, const schedule *s)
{
    const int count = s->loop_count + n->loop_count;
    point_set *tiles = ARENA_NEW(a, point_set, count + 1);
    interval *slabs = ARENA_NEW(a, interval, count);
    tiles[0] = point_set_of(a, n);
    for (int i = 0; i < count; i++) {
        const schedule_loop cut =
            i < s->loop_count ? s->loops[i] : (schedule_loop){.along = affine_of_loop(i - s->loop_count), .step = 1};
        int enclosing = (int)min64(i, s->loop_count) - 1;
        while (enclosing >= 0 &&
               !(s->loops[enclosing].modulo == cut.modulo && affine_equal(&s->loops[enclosing].along, &cut.along)))
            enclosing--;
        if (enclosing >= 0)
            slabs[i] = slabs[enclosing];
        else if (!point_set_range(&tiles[0], &cut.along, cut.modulo, &slabs[i]))
            return NULL;
        tiles[i + 1] = tiles[i];
        if (!choose_slab(a, &cut, &tiles[i + 1], &slabs[i]))
            return NULL;
    }
    return tiles;
}
