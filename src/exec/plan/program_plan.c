/* Backwards, find the statements that the outputs need and how each runs. Then give values their buffers, write the
 * steps, and lay out the temporaries. */
#include "exec/plan/program_plan.h"

#include "base/integer.h"
#include "exec/built_in/built_in.h"
#include "exec/matrix_call.h"
#include "exec/plan/nest_match.h"
#include "exec/plan/planner.h"
#include "exec/plan/window_layout.h"
#include "exec/reference/plain_order.h"
#include "exec/reference/reference.h"
#include "exec/sparse/data.h"
#include "exec/team.h"
#include "loopnest/call.h"
#include "loopnest/run_limit.h"
#include "loopnest/support.h"
#include "machine/gpu.h"
#include "tiler/kernel/kernel_plan.h"
#include "tiler/kernel/tiling.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* The reference runs this many points in tens of microseconds, and a compiler takes tenths of a second. */
    MAX_UNCOMPILED_POINTS = 1 << 14,
    MAX_UNCOMPILED_IN_ALL = 1 << 26, /* over the passes of the enclosing blocks */
    POINTS_OF_A_START = 32,
    MAX_INTERPRETED_PRODUCT = 64,     /* points, which take about as long as the start of a built-in kernel */
    MAX_UNCOMPILED_ACCESSES = 1 << 23 /* likewise; each takes the reference a few nanoseconds */
};

int program_updated_input(const program *p, int output)
{
    for (int i = 0; i < p->input_count; i++)
        if (p->inputs[i].value->array == p->outputs[output]->array)
            return i;
    return -1;
}

static bool check_plain(const array *of, const char *what, position at, hbltile_diag *diag)
{
    return dtype_is_plain(of->type) ||
           DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, at, "'%s' is %s, but %s takes only f32 and f64", of->name,
                     dtype_name(of->type), what);
}

static bool check_array(const array *of, position at, hbltile_diag *diag)
{
    if ((of->sparse_axes || of->symmetry) && !check_plain(of, "a sparse or symmetric array", at, diag))
        return false;
    if (of->sparse_axes)
        return sparse_check_array(of, at, diag);
    int64_t bytes = dtype_bytes(of->type);
    for (int axis = 0; axis < of->rank; axis++) /* an empty array has strides too */
        bytes = saturating_mul(bytes, max64(of->shape[axis], 1));
    return bytes <= NEST_MAX_MAGNITUDE ||
           DIAG_FAIL(diag, HBLTILE_NO_MEMORY, at, "'%s' is too large for any machine's memory", of->name);
}

static const schedule *schedule_at(const planner *p, int time)
{
    return p->options.schedules ? p->options.schedules[time] : NULL;
}

static bool check_nest(const nest *n, const schedule *own, hbltile_diag *diag)
{
    for (int r = 0; r < n->reference_count; r++)
        if (!check_array(n->references[r].value->array, n->at, diag) ||
            (nest_is_sparse(n) &&
             !check_plain(n->references[r].value->array, "a statement with a sparse array", n->at, diag)))
            return false;
    if (n->derived && dtype_is_integer(n->references[0].value->array->type))
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, n->at,
                         "a derivative of integers, or by them, can be bounded but not run");
    if (nest_is_sparse(n))
        return own ? DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, n->at, "'%s' has a sparse array, so it takes no schedule",
                               n->name)
                   : sparse_check_array(n->references[0].value->array, n->at, diag);
    if (nest_box_points(n) == INT64_MAX)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, n->at, "'%s' has too many iterations to run", n->name);
    for (int d = 0; own && d < own->loop_count; d++) {
        int l = schedule_loop_index(&own->loops[d]);
        if (l < 0 || l >= n->loop_count || own->loops[d].step < 1)
            return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, n->at,
                             "the schedule of '%s' cannot be run: each loop must step along one index", n->name);
    }
    return true;
}

static kernel_chooser *chooser_of(const planner *p)
{
    return p->options.choose ? p->options.choose : kernel_choose;
}

/* Networks repeat their layers, and planning is most of the time that a cached program takes to start. */
static bool tune(planner *p, const nest *n, const schedule *own, nest_plan *plan)
{
    kernel_chooser *choose = chooser_of(p);
    if (own && tiling_cuts(n, own))
        return nest_plan_follow(p->arena, n, own, p->machine, p->plan->threads, choose, plan);

    const uint64_t likeness = nest_likeness(n);
    void **first = table_slot(&p->tunings, &likeness, sizeof likeness);
    for (const tuning *t = *first; t; t = t->next)
        if (nests_alike(n, t->nest)) {
            *plan = t->plan;
            return true;
        }
    if (!nest_plan_make(p->arena, n, p->machine, p->plan->threads, choose, plan))
        return false;
    *first = ARENA_COPY(p->arena, (&(tuning){n, *plan, *first}), 1);
    return true;
}

static method sparse_method(const planner *p, const nest *n, const event *e)
{
    const bool small = nest_expected_points(p->arena, n) * (double)e->repeats <= MAX_UNCOMPILED_POINTS;
    return (method){.needed = true,
                    .kind = STEP_SPARSE,
                    .compiles = p->options.compile == COMPILE_ALWAYS || (p->options.compile == COMPILE_AUTO && !small),
                    .base = n->base};
}

/* A wide copy of a sum is added to the whole result, so such a kernel cannot start further on in that. */
static kernel_plan *tune_chunk(planner *p, const nest *n, const run_limit *limit)
{
    nest_plan plan;
    const bool fits = tune(p, run_limit_chunk(p->arena, n, limit), NULL, &plan) && plan.kernel_count == 1 &&
                      plan.start == START_BASE && !(limit->advances[0] && kernel_widens_sum(plan.kernels[0]));
    return fits ? plan.kernels[0] : NULL;
}

/* A kernel without the test takes the chunks that need none, and one with it the rest. */
static bool tune_chunks(planner *p, const nest *n, const event *e, method *m)
{
    run_limit limits[2];
    if (p->machine->gpu || !run_limit_of(n, &limits[0]) ||
        (e->block >= 0 && planner_may_tile_time(p, p->timeline.events[e->block].statement.repetition)))
        return false;
    limits[1] = limits[0];
    limits[0].is_inside = true;

    kernel_plan *kernels[] = {limits[0].is_whole_test ? tune_chunk(p, n, &limits[0]) : NULL,
                              tune_chunk(p, n, &limits[1])};
    if (!kernels[1])
        return false;
    const int first = !kernels[0];
    limits[1].is_whole_test = !first;
    m->plan = (nest_plan){.start = START_BASE, .kernel_count = 2 - first};
    m->plan.kernels = ARENA_COPY(p->arena, kernels + first, 2 - first);
    m->limit = ARENA_COPY(p->arena, limits + first, 2 - first);
    return true;
}

static method choose_method(planner *p, const nest *n, const event *e, const schedule *own)
{
    if (nest_is_sparse(n))
        return sparse_method(p, n, e);
    const int64_t repeats = e->repeats;
    int64_t points = nest_box_points(n);
    /* The reference copies all of an f32 result to doubles, even to write one edge of it. */
    bool small = max64(points, reference_workspace_bytes(n) / (int64_t)sizeof(double)) <= MAX_UNCOMPILED_POINTS;
    small = small && saturating_mul(points + POINTS_OF_A_START, repeats) <= MAX_UNCOMPILED_IN_ALL;
    if (small && points > POINTS_OF_A_START)
        small = points * repeats * n->reference_count <= MAX_UNCOMPILED_ACCESSES;
    if (e->block >= 0 && p->timeline.events[e->block].statement.repetition->of_slices)
        small &=
            saturating_mul(points, p->timeline.events[e->block].statement.repetition->passes) <= MAX_UNCOMPILED_POINTS;
    const bool is_tiled = (own && tiling_cuts(n, own)) || planner_may_be_time_leaf(p, e, n);
    bool compiles =
        p->options.compile == COMPILE_ALWAYS || (p->options.compile == COMPILE_AUTO && (own || is_tiled || !small));
    method m = {.needed = true, .kind = STEP_TUNED, .base = n->base};
    bool idle = points == 0 || array_elements(n->references[0].value->array) == 0;
    if (!idle && compiles && !own && tune_chunks(p, n, e, &m))
        return m;
    if (idle || !compiles || !tune(p, n, own, &m.plan)) {
        m.plan = (nest_plan){.start = n->accumulates ? START_BASE : START_CLEARED, .kernel_count = !idle};
        m.order = plain_order(p->arena, n);
        if (!idle && !compiles && points > MAX_INTERPRETED_PRODUCT)
            m.built_in = built_in_plan_of_nest(p->arena, n, p->machine, &m.plan.start);
        m.kind = m.built_in ? STEP_BUILT_IN : STEP_REFERENCE;
    }
    if (m.plan.start == START_ANYTHING || (m.plan.start == START_CLEARED && plain_names_all(n)))
        m.base = NULL;
    return m;
}

/* Only a tuned kernel can have an epilogue. */
static bool fuse_consumer(planner *p, int s)
{
    const value *made = p->options.compile != COMPILE_NEVER ? fusion_sum_finished(&p->fusion, s) : NULL;
    const int sum = made ? p->timeline.made_at[made->id] : -1;
    if (sum < 0 || p->methods[sum].group || run_limit_of(event_nest(&p->timeline.events[sum]), &(run_limit){0}))
        return false;

    nest *fused = fusion_with_epilogue(&p->fusion, event_nest(&p->timeline.events[sum]), s);
    p->methods[s] = (method){.needed = true, .kind = STEP_TUNED};
    if (!tune(p, fused, schedule_at(p, sum), &p->methods[s].plan))
        return false;
    p->timeline.events[s].statement.nest = fused;
    return true;
}

static void note_use(planner *p, const value *v, int time, bool reads)
{
    usage *u = &p->values[v->id];
    int reach = timeline_reach(&p->timeline, v, time);
    u->last_use = (int)max64(u->last_use, reach);
    u->last_read = (int)max64(u->last_read, reads ? reach : -1);
}

/* An update that cannot take over its base's memory reads the base as it goes, which saves copying it first. */
static void update_out_of_place(planner *p, int time)
{
    event *e = &p->timeline.events[time];
    const nest *n = e->statement.nest;
    const int made = n->base && n->accumulates ? p->timeline.made_at[n->base->id] : -1;
    if (made < 0)
        return;
    const event *maker = &p->timeline.events[made];
    bool must_stay = p->values[n->base->id].last_use > time || timeline_reach(&p->timeline, n->base, time) > time ||
                     (maker->kind == EVENT_LEAVE && repetition_is_replay(maker->statement.repetition)) ||
                     nest_reads(n, n->base);
    nest *map = must_stay ? fusion_as_map(&p->fusion, time) : NULL;
    if (map && map->references[0].value->array->type == nest_compute_type(map))
        e->statement.nest = map;
}

/* A leaf reads its operands when its group runs. Its result gets its start at the statement's own time. */
static void plan_leaf(planner *p, int time)
{
    method *m = &p->methods[time];
    const nest *n = event_nest(&p->timeline.events[time]);
    const int runs_at = m->group->last_time;
    m->needed = true;
    m->kind = STEP_LEAF;
    m->plan.start = m->leaf->start;
    m->base = m->plan.start == START_ANYTHING ? NULL : n->base;
    m->overwritten = planner_overwritten(p, n, m);

    for (int r = 1; r < n->reference_count; r++)
        if (n->references[r].value == m->overwritten)
            note_use(p, m->overwritten, time, false);
        else if (n->references[r].value != n->references[0].value)
            note_use(p, n->references[r].value, runs_at, true);
    if (m->base)
        note_use(p, m->base, time, false);
}

static void plan_nest(planner *p, int time)
{
    const event *e = &p->timeline.events[time];
    if (p->methods[time].leaf) {
        plan_leaf(p, time);
        return;
    }
    if (e->kind == EVENT_STATEMENT && p->values[event_nest(e)->references[0].value->id].last_use < 0)
        return;
    if (e->kind == EVENT_STATEMENT)
        update_out_of_place(p, time);
    if (e->kind == EVENT_TEST || !fuse_consumer(p, time))
        p->methods[time] = choose_method(p, event_nest(e), e, schedule_at(p, time));
    const nest *n = event_nest(e);
    p->methods[time].overwritten = planner_overwritten(p, n, &p->methods[time]);
    for (int r = 1; r < n->reference_count; r++)
        if (n->references[r].value != n->references[0].value)
            note_use(p, n->references[r].value, time, n->references[r].value != p->methods[time].overwritten);
    if (p->methods[time].base)
        note_use(p, p->methods[time].base, time, false);
}

static void plan_call(planner *p, int time, const call *c)
{
    method *m = &p->methods[time];
    m->needed = c->kind == CALL_EXCHANGE; /* other ranks wait for it */
    for (int k = 0; k < c->result_count; k++)
        m->needed |= p->values[c->results[k].value->id].last_use >= 0;
    if (!m->needed)
        return;
    const bool updates =
        c->kind == CALL_WRITE_WINDOW || c->kind == CALL_SCATTER || (c->exchange && c->exchange->updates);
    m->base = updates ? c->arguments[0].value : NULL;
    m->views = planner_reads_in_place(p, time, c);
    for (int k = 0; k < c->argument_count; k++)
        note_use(p, c->arguments[k].value, time, k > 0 || !updates);
    if (m->views)
        note_use(p, c->arguments[0].value, p->values[c->results[0].value->id].last_use, true);
}

static void plan_comparison(planner *p, int time, const repetition *r)
{
    if (r->fixpoint && r->fixpoint->given)
        note_use(p, r->fixpoint->given, time, true);
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++)
        if (c->settles)
            note_use(p, c->inside, time, true);
}

bool planner_starts(const planner *p, const repetition *r, const carried_value *c)
{
    if (c - r->carried < repetition_state_count(r))
        return !repetition_is_replay(r);
    return p->values[c->inside->id].last_use >= 0 || r->until || r->reverses || r->passes == 0;
}

static void choose_methods(planner *p)
{
    for (int o = 0; o < p->program->output_count; o++) {
        usage *u = &p->values[p->program->outputs[o]->id];
        u->last_use = u->last_read = p->timeline.count;
    }
    for (int time = p->timeline.count - 1; time >= 0; time--) {
        const event *e = &p->timeline.events[time];
        if (event_nest(e))
            plan_nest(p, time);
        else if (e->statement.kind == STATEMENT_CALL)
            plan_call(p, time, e->statement.call);
        if (e->kind == EVENT_STATEMENT)
            continue;
        const repetition *r = e->statement.repetition;
        p->methods[time].needed = true;
        p->methods[time].views = e->kind == EVENT_LEAVE && repetition_is_replay(r);
        if (e->kind == EVENT_LEAVE)
            plan_comparison(p, time, r);
        for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++)
            if (e->kind == EVENT_LEAVE)
                note_use(p, c->next, time, true);
            else if (e->kind == EVENT_ENTER && c->initial && planner_starts(p, r, c))
                note_use(p, c->initial, time, false);
    }
}

int plan_default_threads(const machine *m)
{
    return threads_now(threads_rule(0, m->cores));
}

bool plan_compiles_always(compile_policy policy)
{
    const char *wanted = getenv("HBLTILE_COMPILE");
    return policy == COMPILE_ALWAYS || (policy == COMPILE_AUTO && wanted && strcmp(wanted, "always") == 0);
}

static bool settle_options(planner *p, hbltile_diag *diag)
{
    if (p->options.threads < 0 || p->options.threads > PLAN_MAX_THREADS)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "the number of threads must be from 1 to %d",
                         PLAN_MAX_THREADS);
    p->plan->threads = p->options.threads ? p->options.threads : plan_default_threads(p->machine);
    p->plan->machine_bytes = p->machine->memory_bytes;
    if (p->machine->gpu)
        p->options.compile = COMPILE_ALWAYS;
    const char *policy = getenv("HBLTILE_COMPILE");
    if (p->options.compile != COMPILE_AUTO || !policy || !*policy || strcmp(policy, "auto") == 0)
        return true;
    p->options.compile = COMPILE_ALWAYS;
    return strcmp(policy, "always") == 0 ||
           DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "HBLTILE_COMPILE is '%.100s', but must be auto or always", policy);
}

static bool check_call(const call *c, hbltile_diag *diag)
{
    const bool is_on_matrices = !call_only_moves(c) && !c->exchange;
    for (int k = 0; k < c->result_count + c->argument_count; k++) {
        const array *of = (k < c->result_count ? c->results[k] : c->arguments[k - c->result_count]).value->array;
        if (!check_array(of, c->at, diag) ||
            (is_on_matrices && !check_plain(of, call_function_name(c->kind), c->at, diag)))
            return false;
    }
    return !is_on_matrices || matrix_call_check(c, diag);
}

static bool check_program(const planner *p, hbltile_diag *diag)
{
    for (int time = 0; time < p->timeline.count; time++) {
        const event *e = &p->timeline.events[time];
        assert(e->statement.kind != STATEMENT_DERIVATIVE);
        if (event_nest(e) && !check_nest(event_nest(e), schedule_at(p, time), diag))
            return false;
        if (e->statement.kind == STATEMENT_CALL && !check_call(e->statement.call, diag))
            return false;
        const repetition *r = e->kind == EVENT_ENTER ? e->statement.repetition : NULL;
        for (int k = 0; r && k < r->carried_count; k++)
            if (r->carried[k].settles && !check_plain(r->carried[k].inside->array, "a fixpoint", r->at, diag))
                return false;
    }
    for (int i = 0; i < p->program->input_count; i++)
        if (!check_array(p->program->inputs[i].value->array, NOWHERE, diag))
            return false;
    return true;
}

bool program_plan_check(arena *a, const program *p, hbltile_diag *diag)
{
    return check_program(&(planner){.program = p, .timeline = timeline_of(a, p)}, diag);
}

/* A copy of a nest follows the schedule of its model. */
static const schedule **schedules_of_copies(const planner *p, const program *given, const int *models)
{
    const timeline before = timeline_of(p->arena, given);
    const schedule **schedules = ARENA_NEW(p->arena, const schedule *, p->timeline.count);
    for (int time = 0; time < p->timeline.count; time++) {
        const nest *n = event_nest(&p->timeline.events[time]);
        schedules[time] = n ? p->options.schedules[before.made_at[models[n->references[0].value->id]]] : NULL;
    }
    return schedules;
}

/* A user's schedule is followed exactly, so it leaves no loops to share. */
static void form_groups(planner *p)
{
    if (p->options.compile == COMPILE_NEVER || p->options.schedules)
        return;
    bool *is_left_alone = ARENA_NEW(p->arena, bool, p->timeline.count);
    for (int time = 0; time < p->timeline.count; time++)
        if (p->timeline.events[time].kind == EVENT_ENTER)
            is_left_alone[time] = planner_may_tile_time(p, p->timeline.events[time].statement.repetition);

    const machine on = p->machine->gpu ? gpu_block_machine(p->machine) : *p->machine;
    const group_target target = {ARENA_COPY(p->arena, &on, 1), on.gpu ? on.cores : p->plan->threads, chooser_of(p),
                                 is_left_alone};
    p->groups = fusion_groups(&p->fusion, target);
    for (const fused_group *g = p->groups.groups; g != p->groups.groups + p->groups.count; g++) {
        for (int time = g->first_time; time <= g->last_time; time++)
            p->methods[time].group = g;
        for (const group_leaf *leaf = g->leaves; leaf < g->leaves + g->leaf_count; leaf++)
            p->methods[leaf->time].leaf = leaf;
    }
}

/* From the planner's options and what it has learnt, in place of any steps so far. */
static void make_steps(planner *p, int store_count)
{
    program_plan *plan = p->plan;
    plan->buffer_count = plan->step_count = 0;
    plan->buffers = NULL;
    plan->steps = NULL;
    plan->store_count = store_count;
    plan->stores = ARENA_NEW(p->arena, plan_store, store_count);
    p->methods = ARENA_NEW(p->arena, method, p->timeline.count);
    p->values = ARENA_NEW(p->arena, usage, p->program->value_count);
    for (int v = 0; v < p->program->value_count; v++)
        p->values[v] = (usage){-1, -1, -1, -1};

    p->fusion = fusion_of_producers(p->arena, p->program, &p->timeline, p->machine->gpu != NULL);
    form_groups(p);
    choose_methods(p);
    planner_place_values(p);
    planner_add_steps(p);
}

bool program_plan_make(arena *a, const program *given, const machine *m, const plan_options *options,
                       program_plan *plan, hbltile_diag *diag)
{
    const replayed_program replayed = replay_blocks(a, given);
    const program *p = replayed.program;
    *plan = (program_plan){.program = p, .team = options ? options->team : NULL};
    planner state = {.arena = a,
                     .program = p,
                     .machine = m,
                     .options = options ? *options : (plan_options){0},
                     .plan = plan,
                     .tunings.arena = a,
                     .untiled.arena = a,
                     .timeline = timeline_of(a, p)};
    if (state.options.schedules && replayed.models)
        state.options.schedules = schedules_of_copies(&state, given, replayed.models);
    if (!settle_options(&state, diag) || !check_program(&state, diag))
        return false;

    /* A block that was kept for a time tile and got none may still have groups. */
    make_steps(&state, replayed.store_count);
    if (state.untiled.count) {
        state.timeline = timeline_of(a, p);
        make_steps(&state, replayed.store_count);
    }
    return planner_lay_out(&state, diag);
}

bool program_plan_check_for_ranks(arena *a, const program *p, hbltile_diag *diag)
{
    for (int v = 0; v < p->value_count; v++)
        if (!check_plain(p->values[v]->array, "a program on MPI ranks", NOWHERE, diag))
            return false;
    return program_plan_check(a, p, diag);
}
