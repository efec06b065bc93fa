/* From the outside in, as in group_search.c. Each loop of the statement with the largest shared tile gives a band, and
 * the search goes on in each until no tile is left to cut. */
#include "opt/fusion/ideal/trees.h"

#include "loopnest/counting/region.h"
#include "loopnest/draft.h"
#include "opt/fusion/bands.h"
#include "opt/fusion/ideal/running.h"

#include <math.h>
#include <string.h>

enum { OUTSIDER_RATIO = 16 }; /* of the largest tile to the result of a statement that may stay outside all bands */

typedef struct {
    arena *arena;
    const ideal_nest *nests;
    tree_list *list;
} planter;

/* Which of the first 64 references change with the loop. Loops that agree in this can run in any order. */
static uint64_t references_along(const nest *n, int l)
{
    uint64_t set = 0;
    for (int r = 0; r < n->reference_count && r < 64; r++)
        set |= (uint64_t)(reference_loops(&n->references[r]) >> l & 1) << r;
    return set;
}

static bool is_shared(const draft_group *d, int place, const value *v)
{
    const member_range around = draft_range_around(d, place, d->members[place].depth);
    for (int other = place + 1; other < around.end; other++)
        if (member_uses(&d->members[other], v))
            return true;
    return false;
}

static double shared_tile_bytes(const draft_group *d, int place)
{
    const member *m = &d->members[place];
    double most = 0;
    for (int r = 0; m->depth < GROUP_MAX_DEPTH && r < m->of->nest->reference_count; r++) {
        const value *v = m->of->nest->references[r].value;
        const double bytes = member_tile_bytes(d, m, r, m->depth);
        if (bytes > fmax(most, dtype_bytes(v->array->type)) && is_shared(d, place, v))
            most = bytes;
    }
    return most;
}

typedef struct {
    draft_group draft;
    int size;
    uint64_t references; /* of the seed */
    bool is_forced;      /* no other band could be better in this place */
} sprout;

static bool all_references_change(const draft_group *d, member_range inside, int depth)
{
    for (const member *m = &d->members[inside.first]; m < &d->members[inside.end]; m++)
        for (int r = 0; r < m->of->nest->reference_count; r++)
            if (!(reference_loops(&m->of->nest->references[r]) & LOOP_BIT(m->windows[depth].loop)))
                return false;
    return true;
}

static bool sprout_along(const planter *p, const draft_group *d, int place, int l, sprout *s)
{
    const member *seed = &d->members[place];
    const int depth = seed->depth;
    const member_range among = draft_range_around(d, place, depth);
    const band_request request = {.among = among, .depth = depth, .place = place, .loop = l, .heavy_bytes = INFINITY};
    found_band found;
    if (!band_find(p->arena, d, &request, &found))
        return false;

    *s = (sprout){*d, found.inside.end - found.inside.first, references_along(seed->of->nest, l), false};
    member *members = s->draft.members = ARENA_COPY(p->arena, d->members, d->count);
    memcpy(&members[among.first], found.members, (size_t)(among.end - among.first) * sizeof *members);
    s->draft.bands[s->draft.band_count++] = (band){found.index, 1};

    const member_range inside = {among.first + found.inside.first, among.first + found.inside.end};
    for (int other = 0; other < d->count; other++) {
        member *m = &members[other];
        const bool is_inside = other >= inside.first && other < inside.end;
        if (is_inside ? m->of->nest->loops[m->windows[depth].loop].extent != found.index.extent
                      : !d->band_count && OUTSIDER_RATIO * member_tile_bytes(d, m, 0, 0) > shared_tile_bytes(d, place))
            return false;
        if (is_inside)
            m->bands[depth] = d->band_count;
    }

    const bool continues = depth && references_along(seed->of->nest, seed->windows[depth - 1].loop) == s->references;
    s->is_forced = s->size == among.end - among.first && (continues || all_references_change(&s->draft, inside, depth));
    return running_reads_are_legal(&s->draft, p->nests, inside, depth);
}

static int list_sprouts(const planter *p, const draft_group *d, int place, sprout *sprouts)
{
    int count = 0;
    for (int l = 0; l < d->members[place].of->nest->loop_count; l++) {
        sprout *s = &sprouts[count];
        if (!sprout_along(p, d, place, l, s))
            continue;
        if (s->is_forced) {
            sprouts[0] = *s;
            return 1;
        }
        const sprout *alike = sprouts;
        while (alike->references != s->references || alike->size != s->size)
            alike++;
        count += alike == s;
    }
    return count;
}

/* Adds at most `room` trees. */
static void grow(const planter *p, const draft_group *d, int room)
{
    double bytes[TREE_MAX_STATEMENTS] = {0};
    for (int place = 0; d->band_count < TREE_MAX_BANDS && place < d->count; place++)
        bytes[place] = shared_tile_bytes(d, place);

    for (;;) {
        int seed = 0;
        for (int place = 1; place < d->count; place++)
            seed = bytes[place] > bytes[seed] ? place : seed;
        if (bytes[seed] == 0)
            break;

        sprout *sprouts = ARENA_NEW(p->arena, sprout, d->members[seed].of->nest->loop_count);
        const int count = list_sprouts(p, d, seed, sprouts), end = p->list->count + room;
        for (int k = 0; k < count && p->list->count < end; k++)
            grow(p, &sprouts[k].draft, (end - p->list->count + count - k - 1) / (count - k));
        if (count || !d->band_count)
            return;
        bytes[seed] = 0;
    }
    if (d->band_count)
        p->list->items[p->list->count++] = *d;
}

/* The longest loops of the result, in their order and in its reverse. */
static void plant_alone(const planter *p, const draft_group *d)
{
    const nest *n = d->members[0].of->nest;
    loop_set chosen = reference_loops(&n->references[0]);
    FOR_EACH_LOOP (l, chosen)
        chosen &= n->loops[l].extent > 1 ? ~(loop_set)0 : ~LOOP_BIT(l);
    while (__builtin_popcount(chosen) > GROUP_MAX_DEPTH) {
        int shortest = __builtin_ctz(chosen);
        FOR_EACH_LOOP (l, chosen)
            shortest = n->loops[l].extent < n->loops[shortest].extent ? l : shortest;
        chosen &= ~LOOP_BIT(shortest);
    }

    const int count = __builtin_popcount(chosen);
    for (int reversed = 0; reversed <= (count > 1); reversed++) {
        draft_group *tree = &p->list->items[p->list->count++];
        *tree = *d;
        member *m = tree->members = ARENA_COPY(p->arena, d->members, 1);
        FOR_EACH_LOOP (l, chosen) {
            const int depth = reversed ? count - 1 - m->depth : m->depth;
            tree->bands[depth] = (band){n->loops[l], 1};
            m->bands[depth] = depth;
            m->windows[depth] = (schedule_window){.loop = l, .scale = 1};
            tree->band_count = ++m->depth;
        }
    }
}

static draft_group draft_of(arena *a, const group_statement *statements, int count)
{
    draft_group d = {.count = count, .members = ARENA_NEW(a, member, count)};
    for (int place = 0; place < count; place++)
        d.members[place].of = &statements[place];
    return d;
}

void trees_list(arena *a, const lifetimes *l, int first, int last, tree_list *list)
{
    group_statement *whole = ARENA_NEW(a, group_statement, TREE_MAX_STATEMENTS);
    group_statement *running = ARENA_NEW(a, group_statement, TREE_MAX_STATEMENTS);
    const nest *nests[TREE_MAX_STATEMENTS];
    int count = 0;
    bool has_running = false;
    for (int time = first; time <= last; time++) {
        if (!l->is_needed[time] || !l->nests[time].nest)
            continue;
        const nest *n = nests[count] = l->nests[time].nest;
        const nest *rest = l->nests[time].reads_final_sums ? NULL : running_nest_without_factors(a, n, nests, count);
        whole[count] = (group_statement){.nest = n,
                                         .time = time,
                                         .users = l->values[n->references[0].value->id].users,
                                         .can_be_leaf = true,
                                         .start = n->base ? START_BASE : START_ANYTHING};
        running[count] = whole[count];
        running[count++].nest = rest ? rest : n;
        has_running |= rest != NULL;
    }

    list->count = 0;
    const planter p = {a, l->nests, list};
    const draft_group plain = draft_of(a, whole, count), online = draft_of(a, running, count);
    if (count == 1) {
        plant_alone(&p, &plain);
        return;
    }
    if (has_running)
        grow(&p, &online, TREES_MAX / 2);
    grow(&p, &plain, TREES_MAX - list->count);
}
