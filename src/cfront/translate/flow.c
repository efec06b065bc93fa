#include "cfront/translate/flow.h"

#include "cfront/scop/index.h"

#include <isl/flow.h>
#include <isl/union_map.h>
#include <isl/union_set.h>
#include <limits.h>
#include <stdlib.h>

enum { MAX_COVERS_TRIED = 4 };

typedef struct {
    const scop *scop;
    access_flow *flow;
    int first, end;    /* accesses */
    interval *readers; /* of each write, as places among the accesses */
    isl_map **times;   /* of each write of the variable at hand */
    isl_set **reached; /* likewise, a hull of its elements */
    int *groups;       /* likewise: writes of different groups have no element in common */
} analysis;

static int time_length(const scop *s)
{
    int deepest = 0;
    for (const c_statement *st = s->statements; st < s->statements + s->statement_count; st++)
        deepest = st->depth > deepest ? st->depth : deepest;
    return (2 * deepest) + 1;
}

/* Each loop's first access and its counter in turn, and last the access itself. */
isl_map *c_time_of(const scop *s, const c_access *x)
{
    const c_statement *st = &s->statements[x->statement];
    isl_map *time = isl_map_universe(isl_space_alloc(s->isl, 0, st->depth, time_length(s)));
    for (int l = 0; l < st->depth; l++) {
        const c_statement *first = st;
        while (first > s->statements && scop_common_depth(first - 1, st) > l)
            first--;
        time = isl_map_fix_si(time, isl_dim_out, 2 * l, first->first_access);
        time =
            (st->loops[l]->step == -1 ? isl_map_oppose : isl_map_equate)(time, isl_dim_in, l, isl_dim_out, (2 * l) + 1);
    }
    for (int place = 2 * st->depth; place < time_length(s); place++)
        time = isl_map_fix_si(time, isl_dim_out, place, (int)(x - s->accesses));
    return time;
}

static isl_map *tagged(const scop *s, isl_map *map, int access)
{
    return isl_map_set_tuple_name(map, isl_dim_in, arena_format(s->arena, "x%d", access));
}

static int tag_of(isl_map *map, enum isl_dim_type side)
{
    const char *name = isl_map_get_tuple_name(map, side);
    return name ? (int)strtol(name + 1, NULL, 10) : -1;
}

static int web_of(access_flow *flow, int access)
{
    while (flow[access].web != access)
        access = flow[access].web = flow[flow[access].web].web;
    return access;
}

static void join(access_flow *flow, int first, int second, int depth)
{
    access_flow *from = &flow[web_of(flow, first)], *to = &flow[web_of(flow, second)];
    depth = from->private_depth < depth ? from->private_depth : depth;
    from->private_depth = to->private_depth < depth ? to->private_depth : depth;
    to->web = from->web;
}

/* A reduction has one storage for its old and its new value, even if it has only one term. */
static void join_updates(const analysis *an)
{
    const c_access *all = an->scop->accesses;
    for (int read = an->first; read < an->end; read++)
        for (int write = read + 1;
             all[read].accumulates && write < an->end && all[write].statement == all[read].statement; write++)
            if (all[write].accumulates)
                join(an->flow, read, write, C_MAX_DEPTH);
}

static isl_stat take_dependence(isl_map *map, void *context)
{
    const analysis *an = context;
    const scop *s = an->scop;
    const int write = tag_of(map, isl_dim_in), read = tag_of(map, isl_dim_out);
    if (write >= 0 && read == an->end) {
        an->flow[write].last = isl_set_union(an->flow[write].last, isl_set_reset_tuple_id(isl_map_domain(map)));
        return isl_stat_ok;
    }
    if (write >= 0 && read >= 0 && isl_map_is_empty(map) != isl_bool_true) {
        const int common = scop_common_depth(&s->statements[s->accesses[write].statement],
                                             &s->statements[s->accesses[read].statement]);
        int depth = 0;
        for (bool stays = true; stays && depth < common; depth += stays) {
            isl_map *same = isl_map_equate(isl_map_copy(map), isl_dim_in, depth, isl_dim_out, depth);
            stays = isl_map_is_subset(map, same) == isl_bool_true;
            isl_map_free(same);
        }
        join(an->flow, write, read, depth);
    }
    isl_map_free(map);
    return isl_stat_ok;
}

static isl_stat take_last_value(isl_map *map, void *context)
{
    const analysis *an = context;
    const int write = tag_of(map, isl_dim_in);
    if (write >= 0 && tag_of(map, isl_dim_out) == an->end)
        an->flow[write].left =
            isl_set_union(an->flow[write].left, isl_set_reset_tuple_id(isl_map_range(isl_map_copy(map))));
    isl_map_free(map);
    return isl_stat_ok;
}

static isl_stat take_maybe_fed(isl_map *map, void *context)
{
    const analysis *an = context;
    const int read = tag_of(map, isl_dim_in);
    if (read >= 0 && read < an->end && isl_map_is_empty(map) != isl_bool_true)
        an->flow[read].may_be_fed = true;
    isl_map_free(map);
    return isl_stat_ok;
}

static isl_stat take_surely_fed(isl_map *map, void *context)
{
    const analysis *an = context;
    const int read = tag_of(map, isl_dim_in);
    if (read >= 0 && read < an->end)
        an->flow[read].fed = isl_set_union(an->flow[read].fed, isl_map_range(isl_map_copy(map)));
    isl_map_free(map);
    return isl_stat_ok;
}

static void take_each(isl_union_map *maps, isl_stat (*take)(isl_map *map, void *context), analysis *an)
{
    isl_union_map_foreach_map(maps, take, an);
    isl_union_map_free(maps);
}

/* Those of its statement, and of the others that share more than `depth` loops with that. */
static interval accesses_with(const scop *s, const c_access *x, int depth)
{
    const c_statement *st = &s->statements[x->statement], *first = st, *last = st;
    while (first > s->statements && scop_common_depth(first - 1, st) > depth)
        first--;
    while (last + 1 < s->statements + s->statement_count && scop_common_depth(last + 1, st) > depth)
        last++;
    return (interval){first->first_access, last->first_access + last->access_count - 1};
}

static isl_map *elements_of_pass(const c_access *x, int depth)
{
    return isl_map_project_out(isl_map_copy(x->map), isl_dim_in, depth, isl_map_dim(x->map, isl_dim_in) - depth);
}

/* The accesses that may read what this write leaves. If a later write replaces all of that within one pass of the loops
 * around both, those are only the ones between the two. That keeps the analysis of a long list of statements linear. */
static interval readers_of(const analysis *an, const c_access *write)
{
    const scop *s = an->scop;
    int tries = 0;
    for (const c_access *later = write + 1; later < s->accesses + an->end && tries < MAX_COVERS_TRIED; later++) {
        if (!later->writes || !later->is_certain || c_meeting_of(write, later) == C_NEVER_MEET)
            continue;
        tries++;
        const int depth = scop_common_depth(&s->statements[write->statement], &s->statements[later->statement]);
        isl_map *own = elements_of_pass(write, depth), *other = elements_of_pass(later, depth);
        const bool is_covered = isl_map_is_subset(own, other) == isl_bool_true;
        isl_map_free(own);
        isl_map_free(other);
        if (is_covered)
            return (interval){accesses_with(s, write, depth).low, accesses_with(s, later, depth).high};
    }
    return (interval){0, INT_MAX};
}

static isl_set *hull_of(const c_access *x)
{
    return isl_set_from_basic_set(isl_set_plain_unshifted_simple_hull(isl_map_range(isl_map_copy(x->map))));
}

/* Takes the read's map and its time. isl is slow to dismiss a write of other elements, such as another component of a
 * field, so it is not told of those. The read after all else concerns one group. */
static void analyse_read(analysis *an, const c_variable *v, int read, int group, isl_map *map, isl_map *time)
{
    const scop *s = an->scop;
    isl_set *own = read < an->end ? hull_of(&s->accesses[read]) : NULL;
    isl_union_map *times = isl_union_map_from_map(tagged(s, time, read));
    isl_union_map *sure = isl_union_map_empty_ctx(s->isl), *unsure = isl_union_map_empty_ctx(s->isl);
    for (int k = an->first; k < an->end; k++) {
        const c_access *x = &s->accesses[k];
        if (x->variable != v || !x->writes || read < an->readers[k].low || read > an->readers[k].high)
            continue;
        if (read < an->end && c_meeting_of(x, &s->accesses[read]) == C_NEVER_MEET)
            continue;
        if (read < an->end ? isl_set_is_disjoint(own, an->reached[k]) == isl_bool_true : an->groups[k] != group)
            continue;
        isl_union_map **kind = x->is_certain ? &sure : &unsure;
        *kind = isl_union_map_add_map(*kind, tagged(s, isl_map_copy(x->map), k));
        times = isl_union_map_add_map(times, tagged(s, isl_map_copy(an->times[k]), k));
    }
    isl_set_free(own);
    isl_union_access_info *problem = isl_union_access_info_from_sink(isl_union_map_from_map(tagged(s, map, read)));
    problem = isl_union_access_info_set_may_source(isl_union_access_info_set_must_source(problem, sure), unsure);
    isl_union_flow *found = isl_union_access_info_compute_flow(isl_union_access_info_set_schedule_map(problem, times));
    take_each(isl_union_flow_get_may_dependence(found), take_dependence, an);
    if (read == an->end) {
        take_each(isl_union_flow_get_must_dependence(found), take_last_value, an);
    } else {
        take_each(isl_union_flow_get_may_no_source(found), take_maybe_fed, an);
        take_each(isl_union_flow_get_must_no_source(found), take_surely_fed, an);
    }
    isl_union_flow_free(found);
}

static void join_groups(analysis *an, int write)
{
    an->groups[write] = write;
    for (int k = an->first; k < write; k++) {
        const int other = an->groups[k];
        if (!an->reached[k] || other == write ||
            isl_set_is_disjoint(an->reached[k], an->reached[write]) == isl_bool_true)
            continue;
        for (int member = an->first; member < write; member++)
            an->groups[member] = an->groups[member] == other ? write : an->groups[member];
    }
}

/* An earlier access of the same pass that tells where the read gets its values: a write that gives them all, or a read
 * that gets the same. NULL if only isl can tell. */
static const c_access *forerunner_of(const analysis *an, const c_access *read)
{
    const scop *s = an->scop;
    const c_statement *st = &s->statements[read->statement];
    for (int k = (int)(read - s->accesses) - 1; k >= an->first; k--) {
        const c_access *x = &s->accesses[k];
        const c_statement *other = &s->statements[x->statement];
        const c_meeting meeting = c_meeting_of(x, read);
        if (meeting == C_NEVER_MEET)
            continue;

        const bool is_in_pass = other->depth == st->depth && scop_common_depth(other, st) == st->depth;
        if (is_in_pass && meeting == C_APART_IN_A_PASS)
            continue;
        if (is_in_pass && meeting == C_SAME_IN_A_PASS && other->domain == st->domain && x->is_certain &&
            (x->writes || read->is_certain))
            return x;
        if (x->writes)
            return NULL;
        if (other == st && isl_map_plain_is_equal(x->map, read->map) == isl_bool_true)
            return x;
    }
    return NULL;
}

/* One more read, of every element after all else, finds the last values. */
static void analyse_variable(analysis *an, const c_variable *v)
{
    const scop *s = an->scop;
    bool is_written = false;
    for (int k = an->first; k < an->end; k++)
        if (s->accesses[k].variable == v && s->accesses[k].writes) {
            an->readers[k] = readers_of(an, &s->accesses[k]);
            an->times[k] = c_time_of(s, &s->accesses[k]);
            an->reached[k] = hull_of(&s->accesses[k]);
            join_groups(an, k);
            is_written = true;
        }

    for (int k = an->first; k < an->end; k++) {
        const c_access *x = &s->accesses[k];
        if (x->variable != v || x->writes)
            continue;
        const c_access *forerunner = is_written ? forerunner_of(an, x) : NULL;
        if (forerunner) {
            const int earlier = (int)(forerunner - s->accesses);
            join(an->flow, earlier, k, C_MAX_DEPTH);
            if (forerunner->writes)
                continue;
            an->flow[k].may_be_fed = an->flow[earlier].may_be_fed;
            an->flow[k].fed = isl_set_union(an->flow[k].fed, isl_set_copy(an->flow[earlier].fed));
            continue;
        }
        if (is_written) {
            analyse_read(an, v, k, 0, isl_map_copy(x->map), c_time_of(s, x));
            continue;
        }
        an->flow[k].may_be_fed = isl_map_is_empty(x->map) != isl_bool_true;
        an->flow[k].fed = isl_set_union(an->flow[k].fed, isl_map_range(isl_map_copy(x->map)));
    }
    if (!is_written)
        return;

    isl_map *after = isl_map_universe(isl_space_alloc(s->isl, 0, v->rank, time_length(s)));
    for (int place = 0; place < time_length(s); place++)
        after = isl_map_fix_si(after, isl_dim_out, place, INT_MAX);
    for (int k = an->first; k < an->end; k++)
        if (an->reached[k] && an->groups[k] == k)
            analyse_read(an, v, an->end, k, isl_map_identity(isl_space_alloc(s->isl, 0, v->rank, v->rank)),
                         isl_map_copy(after));
    isl_map_free(after);
    for (int k = an->first; k < an->end; k++) {
        an->times[k] = isl_map_free(an->times[k]);
        an->reached[k] = isl_set_free(an->reached[k]);
    }
}

static access_flow before_analysis(const scop *s, int access)
{
    const c_access *x = &s->accesses[access];
    access_flow own = {.web = access, .private_depth = s->statements[x->statement].depth};
    isl_set *no_elements = isl_set_empty(isl_space_range(isl_map_get_space(x->map)));
    *(x->writes ? &own.left : &own.fed) = no_elements;
    own.last = x->writes ? isl_set_empty(isl_space_domain(isl_map_get_space(x->map))) : NULL;
    return own;
}

access_flow *c_flow_of(const scop *s, int first, int end)
{
    analysis an = {.scop = s,
                   .flow = ARENA_NEW(s->arena, access_flow, s->access_count),
                   .readers = ARENA_NEW(s->arena, interval, s->access_count),
                   .times = ARENA_NEW(s->arena, isl_map *, s->access_count),
                   .reached = ARENA_NEW(s->arena, isl_set *, s->access_count),
                   .groups = ARENA_NEW(s->arena, int, s->access_count)};
    if (first < end) {
        an.first = s->statements[first].first_access;
        an.end = s->statements[end - 1].first_access + s->statements[end - 1].access_count;
    }
    bool *done = ARENA_NEW(s->arena, bool, s->function->symbol_count);
    for (int k = an.first; k < an.end; k++)
        an.flow[k] = before_analysis(s, k);
    for (int k = an.first; k < an.end; k++) {
        const c_variable *v = s->accesses[k].variable;
        if (!done[v->symbol->number])
            analyse_variable(&an, v);
        done[v->symbol->number] = true;
    }
    join_updates(&an);
    for (int k = an.first; k < an.end; k++) {
        an.flow[k].web = web_of(an.flow, k);
        if (an.flow[k].may_be_fed)
            an.flow[an.flow[k].web].private_depth = 0;
    }
    return an.flow;
}

void c_flow_release(const scop *s, access_flow *flow)
{
    for (int k = 0; flow && k < s->access_count; k++) {
        isl_set_free(flow[k].fed);
        isl_set_free(flow[k].last);
        isl_set_free(flow[k].left);
    }
}
