/* The candidates: no memoization on one tree or more; groups of consecutive modes, in each of which every leading run
 * is kept (AdaTM; Li et al., 2017); balanced dimension trees (Kaya and Uçar, 2018); and what a descent makes of the
 * best of these, by keeping one run more or fewer at a time. */
#include "decompose/mttkrp/mttkrp_plan.h"

#include "base/integer.h"

#include <string.h>

enum { ANY_RUN_ORDER = 16, SHORT_RUN = 4, MAX_GROUPS = 8, MAX_TREES = 16, SEARCH_WORK = 1 << 21 };

typedef struct {
    arena *arena;
    const mttkrp_model *model;
    int64_t memory_bytes, work_left;
    mttkrp_candidates found;
    mttkrp_plan trial;
    kept_ranges kept, changed;
} search;

static double score(const search *s, const mttkrp_plan *plan)
{
    return plan->optional_bytes > s->memory_bytes ? 1e300 : plan->seconds + plan->build_seconds / PLAN_SWEEPS;
}

static bool same_plan(const mttkrp_plan *x, const mttkrp_plan *y)
{
    return x->node_count == y->node_count && x->tree_count == y->tree_count && x->bytes == y->bytes &&
           x->seconds == y->seconds;
}

static void add_candidate(search *s, const char *name, tree_policy policy)
{
    mttkrp_plan_make(&s->trial, s->model, s->kept, policy, s->memory_bytes);
    for (int p = 0; p < s->found.count; p++)
        if (same_plan(&s->found.plans[p], &s->trial))
            return;
    mttkrp_plan *plan = ARENA_PUSH(s->arena, s->found.plans, s->found.count);
    *plan = s->trial;
    plan->name = name;
    plan->nodes = ARENA_COPY(s->arena, plan->nodes, plan->node_count);
    plan->trees = ARENA_COPY(s->arena, plan->trees, plan->tree_count);
    if (score(s, plan) < score(s, &s->found.plans[s->found.chosen]))
        s->found.chosen = s->found.count - 1;
}

static void keep(search *s, int first, int end)
{
    if (end - first > 1 && end - first < s->model->order)
        s->kept.ranges[s->kept.count++] = (mode_range){first, end};
}

static void keep_halves(search *s, int first, int end, int depth)
{
    keep(s, first, end);
    if (depth > 0 && end - first > 2) {
        keep_halves(s, first, (first + end + 1) / 2, depth - 1);
        keep_halves(s, (first + end + 1) / 2, end, depth - 1);
    }
}

static void add_families(search *s)
{
    const int order = s->model->order;
    add_candidate(s, "one tree", TREES_FEWEST);
    add_candidate(s, "more trees", TREES_WORTHWHILE);
    if (order <= MAX_TREES)
        add_candidate(s, "a tree a mode", TREES_ALL);
    for (int groups = 1; groups <= MAX_GROUPS && 2 * groups <= order; groups *= 2) {
        s->kept.count = 0;
        for (int group = 0; group < groups; group++)
            for (int end = order * (group + 1) / groups; end > order * group / groups; end--)
                keep(s, order * group / groups, end);
        add_candidate(s, arena_format(s->arena, "%d group%s", groups, groups > 1 ? "s" : ""), TREES_WORTHWHILE);
    }
    for (int depth = 1; 1 << depth < order; depth++) {
        s->kept.count = 0;
        keep_halves(s, 0, order, depth);
        add_candidate(s, arena_format(s->arena, "balanced, depth %d", depth), TREES_WORTHWHILE);
    }
}

static bool precedes(mode_range x, mode_range y)
{
    return x.first != y.first ? x.first < y.first : x.end > y.end;
}

/* Drops the run if it is kept. Otherwise keeps it, in place of those that cross it. */
static void toggle(const kept_ranges *from, mode_range run, kept_ranges *to)
{
    bool placed = false;
    to->count = 0;
    for (const mode_range *r = from->ranges; r < from->ranges + from->count; r++) {
        const bool same = r->first == run.first && r->end == run.end;
        const bool crosses = (r->first < run.first && run.first < r->end && r->end < run.end) ||
                             (run.first < r->first && r->first < run.end && run.end < r->end);
        if (!placed && precedes(run, *r))
            to->ranges[to->count++] = run;
        placed |= !precedes(*r, run);
        if (!same && !crosses)
            to->ranges[to->count++] = *r;
    }
    if (!placed)
        to->ranges[to->count++] = run;
}

static bool improves(search *s, mode_range run, double *least)
{
    if (s->work_left < 0)
        return false;
    toggle(&s->kept, run, &s->changed);
    mttkrp_plan_make(&s->trial, s->model, s->changed, TREES_WORTHWHILE, s->memory_bytes);
    for (const dimension_node *node = s->trial.nodes + 1; node < s->trial.nodes + s->trial.node_count; node++)
        s->work_left -= s->trial.nodes[node->parent].modes.end - s->trial.nodes[node->parent].modes.first;
    if (score(s, &s->trial) >= *least)
        return false;
    *least = score(s, &s->trial);
    s->kept.count = s->changed.count;
    memcpy(s->kept.ranges, s->changed.ranges, (size_t)s->kept.count * sizeof *s->kept.ranges);
    return true;
}

static void descend(search *s)
{
    const int order = s->model->order;
    const mttkrp_plan *start = &s->found.plans[s->found.chosen];
    double least = score(s, start);
    s->kept.count = 0;
    for (int node = 0; node < start->node_count; node++)
        keep(s, start->nodes[node].modes.first, start->nodes[node].modes.end);
    for (bool moved = true; moved;) {
        moved = false;
        for (int k = s->kept.count - 1; k >= 0; k--)
            moved |= improves(s, s->kept.ranges[k], &least);
        for (int length = order - 1; length > 1; length--)
            for (int first = 0; first + length <= order; first++)
                if (order <= ANY_RUN_ORDER || length <= SHORT_RUN || first == 0 || first + length == order)
                    moved |= improves(s, (mode_range){first, first + length}, &least);
    }
    add_candidate(s, "searched", TREES_WORTHWHILE);
}

mttkrp_candidates mttkrp_candidates_of(arena *a, const mttkrp_model *model, int64_t memory_bytes)
{
    search s = {.arena = a, .model = model, .memory_bytes = memory_bytes, .work_left = SEARCH_WORK};
    s.trial.nodes = ARENA_NEW(a, dimension_node, 2 * model->order);
    s.trial.trees = ARENA_NEW(a, tree_shape, 2 * model->order);
    s.kept.ranges = ARENA_NEW(a, mode_range, model->order);
    s.changed.ranges = ARENA_NEW(a, mode_range, model->order);
    add_families(&s);
    if (memory_bytes >= model->width * (int64_t)sizeof(double))
        descend(&s);
    return s.found;
}
