#include "hbl/loops/sweeps.h"

#include "base/integer.h"
#include "loopnest/table.h"

#include <string.h>

enum { MAX_PATHS = 1024, MAX_SHAPE_POINTS = 343, MAX_CUBE_TRIES = 1 << 14, MAX_STEP = 64 };

/* A small product in a loop looks like a very wide stencil, with as many anchors. This limits the points tried. */
enum { MAX_POINTS_TRIED = 1 << 14 };

/* Shorter paths come first. */
typedef struct {
    int count;
    sweep_path *items;
    bool moves_along[OFFSET_MAX_AXES];
    int points_tried;
    table first_to; /* the first path to each path_end */
} path_list;

typedef struct {
    const flow_node *source;
    offset by;
} path_end;

/* A star with a centre, or a box with a corner, at offset 0. */
typedef struct {
    shape_kind kind;
    int widths[OFFSET_MAX_AXES]; /* 0 for an axis that it lacks; else 1 in a star */
} outline;

static bool passes_through(const sweep_path *p, const flow_node *n)
{
    for (int leg = 0; leg < p->leg_count - 1; leg++)
        if (p->legs[leg]->source == n)
            return true;
    return false;
}

static void index_paths(arena *a, path_list *all)
{
    all->first_to = (table){.arena = a};
    for (int k = all->count - 1; k >= 0; k--) {
        const path_end end = {sweep_path_source(&all->items[k]), all->items[k].by};
        *table_slot(&all->first_to, &end, sizeof end) = &all->items[k];
        for (int axis = 0; axis < OFFSET_MAX_AXES; axis++)
            all->moves_along[axis] |= end.by.at[axis] != 0;
    }
}

static path_list paths_from(arena *a, const offset_reads *reads, const flow_node *n)
{
    path_list all = {.items = ARENA_NEW(a, sweep_path, MAX_PATHS)};
    for (int k = -1; k < all.count; k++) {
        const sweep_path start = k < 0 ? (sweep_path){0} : all.items[k];
        const flow_node *end = k < 0 ? n : sweep_path_source(&start);
        if (k >= 0 && (start.leg_count == SWEEP_MAX_LEGS || end == n || passes_through(&start, end)))
            continue;

        const offset_reads *next = &reads[end->number];
        for (const offset_read *r = next->items; r != next->items + next->count && all.count < MAX_PATHS; r++) {
            sweep_path longer = start;
            longer.legs[longer.leg_count++] = r;
            longer.by = offset_sum(start.by, 1, r->by);
            if (!passes_through(&longer, r->source))
                all.items[all.count++] = longer;
        }
    }
    index_paths(a, &all);
    return all;
}

static const sweep_path *path_to(const path_list *all, const flow_node *source, offset by)
{
    return table_find(&all->first_to, &(path_end){source, by}, sizeof(path_end));
}

/* Lists them, unless they are too many. */
static int points_of(const outline *o, offset *points)
{
    int count = 1;
    points[0] = (offset){0};
    for (int axis = 0; axis < OFFSET_MAX_AXES; axis++) {
        if (o->kind == SHAPE_STAR) {
            for (int side = -1; o->widths[axis] && side <= 1; side += 2) {
                points[count] = (offset){0};
                points[count++].at[axis] = side;
            }
            continue;
        }
        const int before = count;
        if (before * (o->widths[axis] + 1) > MAX_SHAPE_POINTS)
            return 0;
        for (; count < before * (o->widths[axis] + 1); count++) {
            points[count] = points[count - before];
            points[count].at[axis]++;
        }
    }
    return count;
}

/* The offset of the path's word of this statement, if it has one on the way. */
static bool offset_at(const sweep_path *p, const flow_node *between, offset *by)
{
    *by = (offset){0};
    for (int leg = 0; leg < p->leg_count - 1; leg++) {
        *by = offset_sum(*by, 1, p->legs[leg]->by);
        if (p->legs[leg]->source == between)
            return true;
    }
    return false;
}

static bool differ_off_axes(const outline *o, offset x, offset y)
{
    for (int axis = 0; axis < OFFSET_MAX_AXES; axis++)
        if (!o->widths[axis] && x.at[axis] != y.at[axis])
            return true;
    return false;
}

typedef struct {
    int count;
    offset items[MAX_SHAPE_POINTS];
} offset_set;

static void add_distinct(offset_set *set, offset x)
{
    for (int k = 0; k < set->count; k++)
        if (offset_equal(set->items[k], x))
            return;
    set->items[set->count++] = x;
}

/* Whether for each of the first offsets, its sums with all but one of the others are direct reads. */
static bool are_mostly_direct(const sweep *s, const offset_set *first, const offset_set *others)
{
    for (int k = 0; k < first->count; k++) {
        int indirect = others->count;
        for (int other = 0; other < others->count; other++)
            for (const sweep_path *p = s->paths; p != s->paths + s->path_count; p++)
                indirect -=
                    p->leg_count == 1 && offset_equal(p->by, offset_sum(first->items[k], 1, others->items[other]));
        if (indirect > 1)
            return false;
    }
    return true;
}

/* Its words must also belong to one pair of sweeps each. */
static bool is_harmless(const sweep *s, const outline *o, const flow_node *between)
{
    offset_set readers, sources;
    readers.count = sources.count = 0;
    for (const sweep_path *p = s->paths; p != s->paths + s->path_count; p++) {
        offset by;
        if (!offset_at(p, between, &by))
            continue;
        add_distinct(&readers, by);
        add_distinct(&sources, offset_sum(p->by, -1, by));
        if (differ_off_axes(o, by, readers.items[0]))
            return false;
    }
    return readers.count == 1 || sources.count == 1 ||
           (are_mostly_direct(s, &readers, &sources) && are_mostly_direct(s, &sources, &readers));
}

/* The outline at the end of `anchor`. The sweep has room for its paths. */
static bool fits(path_list *all, const sweep_path *anchor, const outline *o, sweep *s)
{
    offset corner = anchor->by; /* of a box, which most tries lack */
    for (int axis = 0; o->kind == SHAPE_BOX && axis < OFFSET_MAX_AXES; axis++)
        corner.at[axis] += o->widths[axis];
    if (!path_to(all, sweep_path_source(anchor), corner))
        return false;

    offset points[MAX_SHAPE_POINTS];
    s->path_count = points_of(o, points);
    all->points_tried += s->path_count;
    for (int k = s->path_count - 1; k >= 0; k--) {
        const sweep_path *p = path_to(all, sweep_path_source(anchor), offset_sum(anchor->by, 1, points[k]));
        if (!p)
            return false;
        s->paths[k] = *p;
    }
    for (const sweep_path *p = s->paths; p != s->paths + s->path_count; p++)
        for (int leg = 0; leg < p->leg_count - 1; leg++)
            if ((p == s->paths || !passes_through(p - 1, p->legs[leg]->source)) &&
                !is_harmless(s, o, p->legs[leg]->source))
                return false;
    return s->path_count > 0;
}

/* It grows along all axes in turn, since more axes are worth more than wider ones. */
static outline largest_outline(path_list *all, const sweep_path *anchor, shape_kind kind, sweep *room)
{
    outline o = {.kind = kind};
    for (bool grew = true; grew;) {
        grew = false;
        for (int axis = 0; axis < OFFSET_MAX_AXES; axis++) {
            if (!all->moves_along[axis])
                continue;
            o.widths[axis]++;
            const bool holds = fits(all, anchor, &o, room);
            o.widths[axis] -= !holds;
            grew = grew || (holds && kind == SHAPE_BOX);
        }
    }
    return o;
}

static stencil_shape shape_of(const outline *o)
{
    stencil_shape shape = {.kind = o->kind, .volume = 1};
    for (int axis = 0; axis < OFFSET_MAX_AXES; axis++) {
        shape.dimension += o->widths[axis] > 0;
        shape.volume *= (double)max64(o->widths[axis], 1);
    }
    return shape;
}

static bool is_stronger(stencil_shape x, stencil_shape y)
{
    return x.dimension > y.dimension || (x.dimension == y.dimension && x.volume > y.volume);
}

static sweep sweep_with_room(arena *a, const flow_node *n)
{
    return (sweep){.node = n, .paths = ARENA_NEW(a, sweep_path, MAX_SHAPE_POINTS)};
}

/* Short paths come first, since they leave more statements to be sweeps. Next is one that closes the cycle. */
static int cost_of(const sweep *s, const sweep_cycle *cycle)
{
    int64_t longest = 0;
    for (const sweep_path *p = s->paths; p != s->paths + s->path_count; p++)
        longest = max64(longest, p->leg_count);
    return (int)(2 * longest) + (sweep_path_source(s->paths) != cycle->sweeps[0].node);
}

static bool add_sweep(arena *a, const offset_reads *reads, const flow_node *n, const outline *o, sweep_cycle *cycle)
{
    path_list all = paths_from(a, reads, n);
    sweep *s = &cycle->sweeps[cycle->count++];
    *s = sweep_with_room(a, n);
    const sweep_path *best = NULL;
    int least = 0;
    for (const sweep_path *p = all.items; p != all.items + all.count && all.points_tried < MAX_POINTS_TRIED; p++)
        if (path_to(&all, sweep_path_source(p), p->by) == p && fits(&all, p, o, s) &&
            (!best || cost_of(s, cycle) < least)) {
            best = p;
            least = cost_of(s, cycle);
        }
    return best && fits(&all, best, o, s);
}

static bool uses(const sweep *s, const flow_node *n)
{
    for (const sweep_path *p = s->paths; p != s->paths + s->path_count; p++)
        if (passes_through(p, n))
            return true;
    return s->node == n;
}

/* No statement serves two sweeps, and going round the cycle leaves the sweep that it started from. */
static bool is_layered(const sweep_cycle *cycle, const outline *o)
{
    offset around = {0};
    for (const sweep *s = cycle->sweeps; s != cycle->sweeps + cycle->count; s++) {
        around = offset_sum(around, 1, s->paths[0].by);
        for (const sweep *other = cycle->sweeps; other != cycle->sweeps + cycle->count; other++)
            for (const sweep_path *p = s->paths; other != s && p != s->paths + s->path_count; p++)
                for (int leg = 0; leg < p->leg_count; leg++)
                    if (uses(other, leg ? p->legs[leg - 1]->source : s->node))
                        return false;
    }
    return differ_off_axes(o, around, (offset){0});
}

bool sweeps_find(arena *a, const offset_reads *reads, const flow_node *n, shape_kind star_or_box, sweep_cycle *cycle)
{
    path_list all = paths_from(a, reads, n);
    sweep room = sweep_with_room(a, n);
    outline best = {.kind = star_or_box};
    for (const sweep_path *p = all.items; p != all.items + all.count && all.points_tried < MAX_POINTS_TRIED; p++) {
        if (path_to(&all, sweep_path_source(p), p->by) != p)
            continue;
        const outline own = largest_outline(&all, p, star_or_box, &room);
        best = is_stronger(shape_of(&own), shape_of(&best)) ? own : best;
    }

    *cycle = (sweep_cycle){.shape = shape_of(&best)};
    const flow_node *next = n;
    while (cycle->shape.dimension && cycle->count < SWEEP_MAX_STATEMENTS && add_sweep(a, reads, next, &best, cycle)) {
        next = sweep_path_source(cycle->sweeps[cycle->count - 1].paths);
        if (next == n)
            return is_layered(cycle, &best);
    }
    return false;
}

/* Offsets that generate a cube, or a simplex. */
typedef struct {
    const path_list *own;
    bool needs_sums;
    int tries, count, best_count;
    const sweep_path *chosen[OFFSET_MAX_AXES], *best[OFFSET_MAX_AXES];
} generator_search;

/* Fraction-free elimination, whose entries are minors and so stay small. */
static bool are_independent(const sweep_path *const *paths, int count)
{
    __extension__ typedef __int128 wide;
    wide rows[OFFSET_MAX_AXES][OFFSET_MAX_AXES], previous = 1;
    for (int k = 0; k < count; k++)
        for (int axis = 0; axis < OFFSET_MAX_AXES; axis++)
            rows[k][axis] = paths[k]->by.at[axis];
    for (int k = 0; k < count; k++) {
        int pivot = 0;
        while (pivot < OFFSET_MAX_AXES && !rows[k][pivot])
            pivot++;
        if (pivot == OFFSET_MAX_AXES)
            return false;
        for (int later = k + 1; later < count; later++) {
            const wide factor = rows[later][pivot];
            for (int axis = 0; axis < OFFSET_MAX_AXES; axis++)
                rows[later][axis] = ((rows[later][axis] * rows[k][pivot]) - (factor * rows[k][axis])) / previous;
        }
        previous = rows[k][pivot];
    }
    return true;
}

static const sweep_path *corner_of(const path_list *own, const sweep_path *const *generators, unsigned members)
{
    offset sum = {0};
    for (int k = 0; members >> k; k++)
        sum = offset_sum(sum, members >> k & 1, generators[k]->by);
    return path_to(own, sweep_path_source(generators[0]), sum);
}

static void search_generators(generator_search *g, int from)
{
    if (g->count > g->best_count) {
        g->best_count = g->count;
        memcpy(g->best, g->chosen, sizeof g->best);
    }
    for (int k = from; k < g->own->count && g->count < OFFSET_MAX_AXES && g->tries++ < MAX_CUBE_TRIES; k++) {
        g->chosen[g->count++] = &g->own->items[k];
        bool holds = are_independent(g->chosen, g->count);
        for (unsigned members = 1U << (g->count - 1); holds && g->needs_sums && members < 1U << g->count; members++)
            holds = corner_of(g->own, g->chosen, members);
        if (holds)
            search_generators(g, k + 1);
        g->count--;
        if (holds && !g->needs_sums) /* any independent set extends to a largest one */
            return;
    }
}

static bool is_short(offset x)
{
    for (int axis = 0; axis < OFFSET_MAX_AXES; axis++)
        if (abs64(x.at[axis]) > MAX_STEP)
            return false;
    return true;
}

bool sweeps_find_in_place(arena *a, const offset_reads *reads, const flow_node *n, sweep_cycle *cycle)
{
    path_list own = {0};
    const offset_reads *direct = &reads[n->number];
    for (const offset_read *r = direct->items; r != direct->items + direct->count; r++)
        if (r->source == n && is_short(r->by))
            *ARENA_PUSH(a, own.items, own.count) = (sweep_path){1, {r}, r->by};
    index_paths(a, &own);

    generator_search cube = {.own = &own, .needs_sums = true}, simplex = {.own = &own};
    search_generators(&cube, 0);
    search_generators(&simplex, 0);
    const generator_search *g = cube.best_count == simplex.best_count ? &cube : &simplex;
    if (g->best_count < 2)
        return false;

    *cycle = (sweep_cycle){.shape = {g == &cube ? SHAPE_CUBE : SHAPE_SIMPLEX, g->best_count, 1}, .count = 1};
    sweep *s = cycle->sweeps;
    *s = sweep_with_room(a, n);
    for (unsigned members = 1; members < 1U << g->best_count; members++)
        if (g == &cube || !(members & (members - 1)))
            s->paths[s->path_count++] = *corner_of(&own, g->best, members);
    return true;
}
