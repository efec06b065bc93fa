/* A band spreads from one loop of one statement, through the axes that the loop subscripts, to the statements that make
 * or read those arrays. Two things make it legal. No path of dependences leaves the band and comes back. And in each
 * slab, a statement reads only elements that its producers in the band have completed in that slab. */
#include "opt/fusion/bands.h"

#include "base/integer.h"
#include "loopnest/table.h"

#include <assert.h>
#include <string.h>

enum {
    SWEEPS = 2,
    MAX_HALO = 16,
    FRINGE_RATIO = 16 /* of the seed's tile to one that is not worth fusing */
};

typedef enum { PART_SMALL, PART_CORE, PART_OF_OTHER_CORE } part;

typedef struct {
    const value *value;
    int axis;
} cut_axis;

typedef struct {
    arena *arena;
    const draft_group *draft;
    const band_request *request;
    const member *members; /* of the request's range */
    int count, inside_count;
    int *loops;    /* by place: the band's loop, or -1 */
    bool *apart;   /* by place: a path joins it to the band, in the direction of the current sweep */
    part *parts;   /* by place */
    int core_left; /* statements of the core that have not joined */
    table makers, axes;
} grower;

static const nest *nest_of(const grower *g, int place)
{
    return g->members[place].of->nest;
}

/* The place of the statement that makes the nest's reference r, or for r = 0 its base; -1 if it is not in the range. */
static int producer(const grower *g, const nest *n, int r)
{
    const value *v = r ? n->references[r].value : n->base;
    const member *maker = v ? table_find(&g->makers, &v->id, sizeof v->id) : NULL;
    return maker ? (int)(maker - g->members) : -1;
}

static double bytes_of(const grower *g, int place, int r)
{
    return member_tile_bytes(g->draft, &g->members[place], r, g->request->depth);
}

static loop_set outer_loops(const grower *g, int place)
{
    loop_set loops = 0;
    for (int depth = 0; depth < g->request->depth; depth++)
        loops |= LOOP_BIT(g->members[place].windows[depth].loop);
    return loops;
}

/* What the other loops add to a subscript. */
static interval rest_of(const affine *subscript, const nest *n, int l)
{
    affine rest = *subscript;
    rest.coefficient[l] = 0;
    return affine_range(&rest, n);
}

static bool is_tail(const grower *g, int place)
{
    return g->request->is_short && g->parts[place] != PART_CORE;
}

static bool reads_window(const grower *g, int place, int l, const reference *r, int axis)
{
    const nest *n = nest_of(g, place);
    const affine *subscript = &r->subscripts[axis];
    if (affine_lone_loop(subscript) == l && n->loops[l].extent == r->value->array->shape[axis])
        return true;
    const interval rest = rest_of(subscript, n, l);
    return g->request->allows_halos && !is_tail(g, place) && subscript->coefficient[l] > 0 &&
           rest.high - rest.low <= MAX_HALO && !(affine_loops(subscript) & outer_loops(g, place));
}

/* Whether the consumer, with this loop, needs only a window of what the producer makes with that one. */
static bool edge_is_legal(const grower *g, int from, int from_loop, int to, int to_loop)
{
    const nest *maker = nest_of(g, from), *user = nest_of(g, to);
    const value *v = maker->references[0].value;
    const int axis = reference_lone_axis(&maker->references[0], from_loop);
    if (axis < 0 || maker->loops[from_loop].extent != v->array->shape[axis])
        return false;

    for (int r = 1; r < user->reference_count; r++)
        if (user->references[r].value == v &&
            (user->base == v || !reads_window(g, to, to_loop, &user->references[r], axis)))
            return false;
    if (user->base != v || g->members[to].of->start == START_ANYTHING)
        return true;

    /* It accumulates in the memory of its base. */
    return user->accumulates && g->members[to].of->start == START_BASE && g->members[from].of->users == 1 &&
           reference_lone_axis(&user->references[0], to_loop) == axis &&
           user->loops[to_loop].extent == v->array->shape[axis];
}

static bool is_heavy(const grower *g, int place, int l)
{
    const nest *n = nest_of(g, place);
    for (int r = 0; r < n->reference_count; r++)
        if (!(reference_loops(&n->references[r]) & LOOP_BIT(l)) && bytes_of(g, place, r) >= g->request->heavy_bytes)
            return true;
    return false;
}

/* A loop that is part of a subscript beside an outer band's would move that band's window. */
static bool is_free_loop(const grower *g, int place, int l)
{
    const nest *n = nest_of(g, place);
    const loop_set outer = outer_loops(g, place);
    for (const reference *r = n->references; r < n->references + n->reference_count; r++)
        for (int axis = 0; axis < r->value->array->rank; axis++)
            if (r->subscripts[axis].coefficient[l] && (affine_loops(&r->subscripts[axis]) & outer))
                return false;
    return n->loops[l].extent > 1 && !(outer & LOOP_BIT(l));
}

/* Whether it reads from the band an array that is as large as its result. */
static bool winds_down(const grower *g, int place)
{
    const nest *n = nest_of(g, place);
    for (int r = 1; r < n->reference_count; r++) {
        const int maker = producer(g, n, r);
        if (maker >= 0 && g->loops[maker] >= 0 && bytes_of(g, maker, 0) >= bytes_of(g, place, 0))
            return true;
    }
    return false;
}

static bool may_join(const grower *g, int place, int l)
{
    const member *m = &g->members[place];
    const bool keeps_room = g->parts[place] != PART_CORE && g->core_left < GROUP_MAX_STATEMENTS / 2;
    if (!m->of->can_be_leaf || m->depth > g->request->depth || g->parts[place] == PART_OF_OTHER_CORE ||
        g->inside_count + (keeps_room ? g->core_left : 0) >= GROUP_MAX_STATEMENTS || !is_free_loop(g, place, l) ||
        (g->request->is_over_blocks && !(reference_loops(nest_of(g, place)->references) & LOOP_BIT(l))) ||
        is_heavy(g, place, l) || (is_tail(g, place) && !winds_down(g, place)))
        return false;

    for (int other = 0; other < g->count; other++) {
        if (g->loops[other] < 0)
            continue;
        const int from = other < place ? other : place, to = other < place ? place : other;
        if (member_uses(&g->members[to], member_result(&g->members[from])) &&
            !edge_is_legal(g, from, from == place ? l : g->loops[from], to, to == place ? l : g->loops[to]))
            return false;
    }
    return true;
}

static void join(grower *g, int place, int l)
{
    const nest *n = nest_of(g, place);
    g->loops[place] = l;
    g->inside_count++;
    g->core_left -= g->parts[place] == PART_CORE;
    for (int r = -1; r < n->reference_count; r++) {
        const reference *own = &n->references[r < 0 ? 0 : r];
        const value *v = r < 0 ? n->base : own->value;
        for (int axis = 0; v && axis < v->array->rank; axis++) {
            void **slot = own->subscripts[axis].coefficient[l] ? table_slot(&g->axes, &v->id, sizeof v->id) : NULL;
            if (slot && !*slot)
                *slot = ARENA_COPY(g->arena, (&(cut_axis){v, axis}), 1);
        }
    }
}

static int longest_loop(const nest *n, const affine *subscript)
{
    int longest = -1;
    for (int l = 0; l < n->loop_count; l++)
        if (subscript->coefficient[l] > 0 && (longest < 0 || n->loops[l].extent > n->loops[longest].extent))
            longest = l;
    return longest;
}

/* It joins through an array that the band cuts: one that it makes for the band, or gets from it, or a large one that
 * both read. */
static bool try_to_join(grower *g, int place)
{
    const nest *n = nest_of(g, place);
    for (int r = -1; r < n->reference_count; r++) {
        const reference *own = &n->references[r < 0 ? 0 : r];
        const value *v = r < 0 ? n->base : own->value;
        const cut_axis *cut = v ? table_find(&g->axes, &v->id, sizeof v->id) : NULL;
        const int l = cut ? longest_loop(n, &own->subscripts[cut->axis]) : -1;
        if (l < 0)
            continue;

        const int maker = r ? producer(g, n, r < 0 ? 0 : r) : -1;
        const bool only_shares = r && (maker < 0 || g->loops[maker] < 0);
        if (only_shares && (r < 0 || !reads_window(g, place, l, own, cut->axis) ||
                            bytes_of(g, place, r) < g->request->seed_bytes / FRINGE_RATIO))
            continue;
        if (may_join(g, place, l)) {
            join(g, place, l);
            return true;
        }
    }
    return false;
}

/* The statements of an earlier band stay together. Any other statement is a unit by itself. */
static member_range unit_at(const grower *g, int place)
{
    const int first = g->request->among.first;
    const member_range unit = draft_range_around(g->draft, first + place, g->request->depth + 1);
    return (member_range){unit.first - first, unit.end - first};
}

/* Afterwards `apart` marks the statements that depend on the band, and are not in it. */
static void sweep_forward(grower *g, bool grows)
{
    memset(g->apart, 0, (size_t)g->count * sizeof *g->apart);
    for (member_range unit = {0, 0}; unit.end < g->count;) {
        unit = unit_at(g, unit.end);
        bool needs_band = false, needs_follower = false;
        for (int place = unit.first; place < unit.end; place++)
            for (int r = 0; r < nest_of(g, place)->reference_count; r++) {
                const int maker = producer(g, nest_of(g, place), r);
                needs_band |= maker >= 0 && g->loops[maker] >= 0;
                needs_follower |= maker >= 0 && g->apart[maker];
            }
        if (g->loops[unit.first] >= 0 || (grows && needs_band && !needs_follower && try_to_join(g, unit.first)))
            continue;
        for (int place = unit.first; place < unit.end; place++)
            g->apart[place] = needs_band || needs_follower;
    }
}

/* A statement that the band depends on through another that is outside it cannot join. Nor can one that depends on the
 * band through such a statement, which the forward sweep before this one has marked. */
static void sweep_backward(grower *g)
{
    bool *feeds_band = ARENA_NEW(g->arena, bool, g->count), *feeds_leader = ARENA_NEW(g->arena, bool, g->count);
    for (member_range unit = {g->count, g->count}; unit.first > 0;) {
        unit = unit_at(g, unit.first - 1);
        bool is_needed = false, is_blocked = false;
        for (int place = unit.first; place < unit.end; place++) {
            is_needed |= feeds_band[place] || feeds_leader[place];
            is_blocked |= feeds_leader[place] || g->apart[place];
        }

        const bool is_inside = g->loops[unit.first] >= 0 || (!is_blocked && try_to_join(g, unit.first));
        for (int place = unit.first; place < unit.end && (is_inside || is_needed); place++)
            for (int r = 0; r < nest_of(g, place)->reference_count; r++) {
                const int maker = producer(g, nest_of(g, place), r);
                if (maker >= 0)
                    (is_inside ? feeds_band : feeds_leader)[maker] = true;
            }
    }
}

static int users_inside(const grower *g, int place)
{
    int users = 0;
    for (int later = place + 1; later < g->count; later++)
        users += g->loops[later] >= 0 && member_uses(&g->members[later], member_result(&g->members[place]));
    return users;
}

static bool is_small_fringe(const grower *g, int place)
{
    const nest *n = nest_of(g, place);
    bool has_producer = false;
    for (int r = 0; r < n->reference_count; r++) {
        const int maker = producer(g, n, r);
        const bool is_inside = maker >= 0 && g->loops[maker] >= 0;
        if (bytes_of(g, place, r) >= g->request->seed_bytes / FRINGE_RATIO ||
            (is_inside && r && n->references[r].value == g->members[place].of->finishes))
            return false;
        has_producer |= is_inside;
    }
    return !has_producer || !users_inside(g, place);
}

static void trim_fringe(grower *g)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (int place = 0; place < g->count; place++)
            if (g->loops[place] >= 0 && is_small_fringe(g, place)) {
                g->loops[place] = -1;
                g->inside_count--;
                changed = true;
            }
    }
}

/* Whether the slabs must cut the statement's loop into parts that cover it and do not overlap. */
static bool needs_partition(const grower *g, int place)
{
    const member *m = &g->members[place];
    const int base = producer(g, m->of->nest, 0);
    const bool starts_outside = m->of->start != START_ANYTHING && (base < 0 || g->loops[base] < 0);
    return starts_outside || users_inside(g, place) < m->of->users;
}

/* Widens a producer's window to what one reference of a consumer needs. A scale of 0 marks an empty window. */
static bool widen_window(schedule_window *w, const schedule_window *user, const affine *subscript, const nest *n)
{
    const int64_t stride = subscript->coefficient[user->loop];
    const interval rest = rest_of(subscript, n, user->loop);
    const schedule_window needed = {w->loop, stride * user->scale, stride * user->before - rest.low,
                                    stride * user->after + rest.high};
    if (!w->scale)
        *w = needed;
    w->before = max64(w->before, needed.before);
    w->after = max64(w->after, needed.after);
    return w->scale == needed.scale;
}

static bool settle_window(const grower *g, int place, int64_t extent, schedule_window *windows)
{
    const nest *n = nest_of(g, place);
    schedule_window *w = &windows[place];
    *w = (schedule_window){.loop = g->loops[place]};
    const int axis = reference_lone_axis(&n->references[0], w->loop);
    for (int later = place + 1; later < g->count; later++) {
        const nest *user = nest_of(g, later);
        for (int r = 0; g->loops[later] >= 0 && r < user->reference_count; r++)
            if (producer(g, user, r) == place && (r || g->members[later].of->start != START_ANYTHING) &&
                !widen_window(w, &windows[later], &user->references[r].subscripts[axis], user))
                return false;
    }

    const int64_t own = n->loops[w->loop].extent, scale = own / extent;
    if (!w->scale || needs_partition(g, place)) {
        const bool fits = !w->scale || (w->scale == scale && w->before <= 0 && w->after < scale);
        *w = (schedule_window){w->loop, scale, 0, scale - 1};
        return fits && own == scale * extent;
    }
    return w->after >= 0 && w->scale * (extent - 1) - w->before < own && w->before + w->after <= INT64_C(4) * MAX_HALO;
}

/* The band's index is the shortest loop that it must partition. Producers get the windows that their consumers need. */
static bool settle_windows(const grower *g, loop *index, schedule_window *windows)
{
    *index = (loop){.extent = INT64_MAX};
    for (int place = 0; place < g->count; place++)
        if (g->loops[place] >= 0 && needs_partition(g, place) &&
            nest_of(g, place)->loops[g->loops[place]].extent < index->extent)
            *index = nest_of(g, place)->loops[g->loops[place]];

    for (int place = g->count - 1; place >= 0; place--)
        if (g->loops[place] >= 0 && !settle_window(g, place, index->extent, windows))
            return false;
    return true;
}

/* Only what lies between the band's first and last statement moves. */
static void reorder(const grower *g, const schedule_window *windows, found_band *found)
{
    int last = g->count - 1;
    while (g->loops[last] < 0)
        last--;

    member *next = found->members = ARENA_NEW(g->arena, member, g->count);
    for (int place = 0; place < last; place++)
        if (g->loops[place] < 0 && !g->apart[place])
            *next++ = g->members[place];

    found->inside = (member_range){(int)(next - found->members), (int)(next - found->members) + g->inside_count};
    for (int place = 0; place <= last; place++)
        if (g->loops[place] >= 0) {
            *next = g->members[place];
            next->windows[next->depth++] = windows[place];
            next++;
        }

    for (int place = 0; place < g->count; place++)
        if (g->loops[place] < 0 && (g->apart[place] || place > last))
            *next++ = g->members[place];
}

/* Whether no statement of the band depends on one that must follow it. */
static bool is_convex(const grower *g)
{
    for (int place = 0; place < g->count; place++)
        for (int r = 0; g->loops[place] >= 0 && r < nest_of(g, place)->reference_count; r++) {
            const int maker = producer(g, nest_of(g, place), r);
            if (maker >= 0 && g->apart[maker])
                return false;
        }
    return true;
}

static bool is_like_seed(const grower *g, int place, int r)
{
    return 2 * bytes_of(g, place, r) > g->request->seed_bytes;
}

/* Marks the statements that a chain of arrays like the seed ties to this one. */
static void mark_core(grower *g, int place)
{
    const nest *n = nest_of(g, place);
    g->parts[place] = PART_CORE;
    g->core_left += g->members[place].depth == g->request->depth;
    for (int r = 0; r < n->reference_count; r++) {
        const value *v = n->references[r].value;
        const int maker = producer(g, n, r), end = is_like_seed(g, place, r) ? g->count : 0;
        for (int other = 0; other < end; other++)
            if (g->parts[other] != PART_CORE && (other == maker || member_uses(&g->members[other], v)))
                mark_core(g, other);
    }
}

/* In a long program a band would fill up in the middle of some large array's life, which must then be stored whole. So
 * it keeps room for its core, and leaves the large arrays that only small ones tie to that for groups of their own. */
static void mark_parts(grower *g, int seed)
{
    mark_core(g, seed);
    const bool is_cut_short = g->request->among.end < g->draft->count;
    for (int place = 0; place < g->count; place++) {
        if (g->parts[place] != PART_CORE && is_cut_short && is_like_seed(g, place, 0))
            g->parts[place] = PART_OF_OTHER_CORE; /* its readers may be out of sight */
        for (int r = 0; g->parts[place] != PART_CORE && r < nest_of(g, place)->reference_count; r++) {
            const int maker = producer(g, nest_of(g, place), r);
            if (maker >= 0 && is_like_seed(g, place, r))
                g->parts[place] = g->parts[maker] = PART_OF_OTHER_CORE;
        }
    }
}

bool band_find(arena *a, const draft_group *d, const band_request *request, found_band *found)
{
    grower g = {.arena = a,
                .draft = d,
                .request = request,
                .members = d->members + request->among.first,
                .count = request->among.end - request->among.first,
                .makers.arena = a,
                .axes.arena = a};
    g.loops = ARENA_NEW(a, int, g.count);
    g.apart = ARENA_NEW(a, bool, g.count);
    g.parts = ARENA_NEW(a, part, g.count);
    for (int place = 0; place < g.count; place++) {
        const value *result = member_result(&g.members[place]);
        *table_slot(&g.makers, &result->id, sizeof result->id) = (void *)&g.members[place];
        g.loops[place] = -1;
    }

    const int seed = request->place - request->among.first;
    if (!request->depth)
        mark_parts(&g, seed);
    if (!may_join(&g, seed, request->loop))
        return false;

    join(&g, seed, request->loop);
    for (int sweep = 0; sweep < SWEEPS; sweep++) {
        sweep_forward(&g, true);
        sweep_backward(&g);
    }
    sweep_forward(&g, true);
    trim_fringe(&g);
    sweep_forward(&g, false);

    schedule_window *windows = ARENA_NEW(a, schedule_window, g.count);
    assert(is_convex(&g));
    if (g.inside_count < 2 || !settle_windows(&g, &found->index, windows))
        return false;
    reorder(&g, windows, found);
    return true;
}
