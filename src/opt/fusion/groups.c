/* Each run of nests is searched from its largest arrays down. A statement joins at most one group. */
#include "opt/fusion/groups.h"

#include "base/integer.h"
#include "loopnest/run_limit.h"
#include "loopnest/support.h"
#include "opt/fusion/device_group.h"
#include "tiler/kernel/gather.h"
#include "tiler/occupancy.h"

#include <stdlib.h>
#include <string.h>

enum { REACH = 96 }; /* statements on either side of a seed that may join its group */

typedef struct {
    const value *value;
    double bytes;
    const group_statement *first; /* that makes or reads it */
} seed;

typedef struct {
    fusion *fusion;
    group_target target;
    group_list list;
    table tried; /* see group_search */
} grouper;

static nest *nest_at(const fusion *f, int time)
{
    const event *e = &f->timeline->events[time];
    return e->kind == EVENT_STATEMENT && e->statement.kind == STATEMENT_NEST ? e->statement.nest : NULL;
}

static double array_bytes(const array *of)
{
    return of->sparse_axes ? 0 : (double)array_elements(of) * dtype_bytes(of->type);
}

static double share_of(arena *a, const nest *n)
{
    int count;
    const limit_share *limits = limit_shares_of_nest(a, n, &count);
    double share = 1;
    for (int c = 0; c < count; c++)
        share *= limits[c].inside;
    return share;
}

static bool is_simple(const gather_form *form)
{
    return form->piece_count == 1 && !form->serial && !form->colliding && !form->residues;
}

/* An update of an array that others need reads it like any other operand. */
static group_statement describe(const fusion *f, int time)
{
    const nest *n = nest_at(f, time);
    group_statement s = {.nest = n, .time = time, .users = f->users[n->references[0].value->id]};
    if (!dtype_is_plain(n->references[0].value->array->type) || run_limit_of(n, &(run_limit){0}) || nest_is_sparse(n) ||
        nest_box_points(n) == 0 || nest_box_points(n) > NEST_MAX_MAGNITUDE / 1024 ||
        array_elements(n->references[0].value->array) == 0)
        return s;
    if (n->base && n->accumulates && (f->users[n->base->id] > 1 || nest_reads(n, n->base))) {
        const nest *map = fusion_as_map(f, time);
        n = map && map->references[0].value->array->type == nest_compute_type(map) ? map : n;
    }

    gather_form form;
    const bool keeps_loops = gather_form_unchanged(f->arena, n, &form) && is_simple(&form);
    if (!keeps_loops && !(gather_form_make(f->arena, n, &form) && is_simple(&form)))
        return s;
    s.nest = form.pieces[0];
    s.can_be_leaf = true;
    s.start = form.start;
    s.is_limited = n->constraint_count > 0;
    s.takes_epilogue = keeps_loops && form.start == START_ANYTHING && !n->constraint_count;
    s.finishes = keeps_loops ? fusion_sum_finished(f, time) : NULL;

    arena scratch = {0};
    s.operations = operations_at_point(&scratch, s.nest);
    s.share = s.is_limited ? share_of(&scratch, n) : 1;
    arena_free(&scratch);
    return s;
}

static int compare_seeds(const void *left, const void *right)
{
    const seed *x = left, *y = right;
    if (x->bytes != y->bytes)
        return x->bytes > y->bytes ? -1 : 1;
    return x->first->time != y->first->time ? x->first->time - y->first->time : x->value->id - y->value->id;
}

/* The large values that two statements share, the largest first. */
static seed *list_seeds(arena *a, const grouper *g, const draft_group *all, int *count)
{
    seed *seeds = NULL;
    table seen = {.arena = a};
    *count = 0;
    for (int place = 0; place < all->count; place++) {
        const nest *n = all->members[place].of->nest;
        for (int r = 0; r < n->reference_count; r++) {
            const value *v = n->references[r].value;
            if (array_bytes(v->array) < group_min_seed_bytes(g->target.machine))
                continue;
            bool is_shared = false;
            for (int later = place + 1; later < all->count && later <= place + REACH && !is_shared; later++)
                is_shared = member_uses(&all->members[later], v);
            void **listed = is_shared ? table_slot(&seen, &v->id, sizeof v->id) : NULL;
            if (listed && !*listed)
                *ARENA_PUSH(a, seeds, *count) = (seed){v, array_bytes(v->array), all->members[place].of};
            if (listed)
                *listed = &seen;
        }
    }
    if (*count)
        qsort(seeds, (size_t)*count, sizeof *seeds, compare_seeds);
    return seeds;
}

/* The statements near the seed, without cutting a group in two. */
static member_range range_near(const draft_group *all, const seed *s)
{
    int place = 0;
    while (all->members[place].of != s->first)
        place++;
    return (member_range){draft_range_around(all, (int)max64(place - REACH, 0), 1).first,
                          draft_range_around(all, (int)min64(place + REACH, all->count - 1), 1).end};
}

/* In `all`, a group's members are marked as a band, with the group's number. */
static void try_seed(grouper *g, draft_group *all, const seed *s)
{
    arena scratch = {0};
    const member_range among = range_near(all, s);
    chosen_group chosen;
    fused_group made;
    if (group_search(&scratch, all, among, s->value, g->target.machine, g->target.threads, &g->tried, &chosen) &&
        (g->target.machine->gpu ? device_group_schedule : group_schedule)(&chosen, g->target, &made)) {
        member *moved = &all->members[among.first];
        memcpy(moved, chosen.outermost.members, (size_t)(among.end - among.first) * sizeof *moved);
        for (int place = 0; place < chosen.draft.count; place++) {
            member *own = &moved[chosen.outermost.inside.first + place];
            *own = chosen.draft.members[place];
            own->bands[0] = g->list.count;
        }
        *ARENA_PUSH(g->fusion->arena, g->list.groups, g->list.count) = made;
    }
    arena_free(&scratch);
}

/* Puts the run's events in the members' order, after those that nothing needs. */
static void move_events(grouper *g, arena *scratch, const draft_group *all, member_range times, int first_group)
{
    timeline *t = g->fusion->timeline;
    const event *before = ARENA_COPY(scratch, &t->events[times.first], times.end - times.first);
    int *moved_to = ARENA_NEW(scratch, int, times.end - times.first), next = times.first;
    for (int time = times.first; time < times.end; time++)
        if (!g->fusion->users[before[time - times.first].statement.nest->references[0].value->id])
            moved_to[time - times.first] = next++;
    for (int place = 0; place < all->count; place++)
        moved_to[all->members[place].of->time - times.first] = next++;

    for (int time = times.first; time < times.end; time++) {
        const int to = moved_to[time - times.first];
        t->events[to] = before[time - times.first];
        t->made_at[t->events[to].statement.nest->references[0].value->id] = to;
        g->list.former_times[to] = time;
    }
    for (fused_group *own = &g->list.groups[first_group]; own < &g->list.groups[g->list.count]; own++) {
        own->first_time = moved_to[own->first_time - times.first];
        own->last_time = moved_to[own->last_time - times.first];
        for (group_leaf *leaf = own->leaves; leaf < own->leaves + own->leaf_count; leaf++) {
            leaf->time = moved_to[leaf->time - times.first];
            t->events[leaf->time].statement.nest = (nest *)leaf->nest;
        }
    }
}

static bool has_large_array(const grouper *g, member_range times)
{
    for (int time = times.first; time < times.end; time++) {
        const nest *n = nest_at(g->fusion, time);
        for (int r = 0; r < n->reference_count; r++)
            if (array_bytes(n->references[r].value->array) >= group_min_seed_bytes(g->target.machine))
                return true;
    }
    return false;
}

static void group_run(grouper *g, member_range times)
{
    const fusion *f = g->fusion;
    arena scratch = {0};
    draft_group all = {.fusion = f, .members = ARENA_NEW(&scratch, member, times.end - times.first)};
    group_statement *statements = ARENA_NEW(&scratch, group_statement, times.end - times.first);
    for (int time = times.first; time < times.end; time++)
        if (f->users[nest_at(f, time)->references[0].value->id]) {
            statements[all.count] = (group_statement){.nest = nest_at(f, time), .time = time};
            all.members[all.count].of = &statements[all.count];
            all.count++;
        }

    int seed_count;
    const seed *seeds = list_seeds(&scratch, g, &all, &seed_count);
    for (int place = 0; seed_count && place < all.count; place++)
        statements[place] = describe(f, statements[place].time);

    for (int place = 0; place < all.count; place++) {
        const int sum = statements[place].finishes ? draft_maker(&all, statements[place].finishes) : -1;
        if (sum >= 0)
            statements[sum].is_finished = true;
    }

    const int first_group = g->list.count;
    for (int s = 0; s < seed_count; s++)
        try_seed(g, &all, &seeds[s]);
    if (g->list.count > first_group)
        move_events(g, &scratch, &all, times, first_group);
    arena_free(&scratch);
}

group_list fusion_groups(fusion *f, group_target target)
{
    const timeline *t = f->timeline;
    grouper g = {f, target, .list.former_times = ARENA_NEW(f->arena, int, t->count), .tried.arena = f->arena};
    for (int time = 0; time < t->count; time++)
        g.list.former_times[time] = time;

    for (member_range times = {0, 0}; times.first < t->count; times.first = times.end + 1) {
        for (times.end = times.first; times.end < t->count && nest_at(f, times.end);)
            times.end++;
        const int block = t->events[times.first].block;
        if (block >= 0 && target.is_left_alone && target.is_left_alone[block])
            continue;
        if (times.end - times.first > 1 && has_large_array(&g, times))
            group_run(&g, times);
    }
    return g.list;
}
