/* A value's layout is chosen by the statement that makes it or, for an input or what a block carries, by the first that
 * reads it. A first sweep places each statement given those before it; a second also weighs those that come after. */
#include "dist/mapping.h"

#include "base/integer.h"
#include "base/random.h"
#include "dist/matrix/spread_call.h"
#include "exec/buffer.h"
#include "exec/plan/replay.h"
#include "loopnest/call.h"
#include "loopnest/counting/flops.h"
#include "loopnest/support.h"
#include "tiler/own_schedule.h"

#include <math.h>

enum { SWEEPS = 2, MAX_DEMANDS = 4 };
enum { MIN_ROOM_SHARE = 64 }; /* panels below this share of a rank's arrays save nothing worth their time */

typedef struct {
    int time;
    int access;          /* of that event's task; -1 if it is copied into another value's layout */
    const value *copied; /* that value */
} use;

/* Values that must have one layout share the state of the first of them. */
typedef struct value_state {
    struct value_state *shared;
    const value *value;
    const value *follows; /* whose layout it takes, if no statement chooses one */
    bool has_home, had_home, resolving;
    bool everywhere; /* an `until` reads it */
    division home;
    int use_count;
    use *uses;
} value_state;

typedef struct {
    arena *arena;
    mapping *mapping;
    const cluster *cluster;
    value_state *values;
    int64_t *resident_bytes;           /* by time: a rank's share of the values that are alive */
    const repetition **forward_blocks; /* by store */
    int sweep;
} mapper;

static value_state *state_of(const mapper *m, const value *v)
{
    value_state *s = &m->values[v->id];
    while (s->shared)
        s = s->shared;
    return s;
}

static void add_use(const mapper *m, const value *v, use u)
{
    value_state *s = state_of(m, v);
    if (s->use_count < MAX_DEMANDS && (!u.copied || state_of(m, u.copied) != s))
        *ARENA_PUSH(m->arena, s->uses, s->use_count) = u;
}

static void follow(const mapper *m, const value *v, const value *leader)
{
    value_state *s = state_of(m, v);
    s->follows = s->follows ? s->follows : leader;
}

static void study_task(const mapper *m, int time, const task *t)
{
    m->mapping->events[time].task = t;
    for (int k = t->result_count; k < t->access_count; k++)
        add_use(m, t->accesses[k].value, (use){time, k, NULL});
    if (t->nest->base)
        add_use(m, t->nest->base, (use){time, -1, t->accesses[0].value});
}

static void study_window(const mapper *m, const call *c)
{
    const value *whole = c->arguments[0].value;
    follow(m, whole, c->kind == CALL_READ_WINDOW ? c->results[0].value : c->arguments[1].value);
    if (c->kind == CALL_WRITE_WINDOW)
        m->values[c->results[0].value->id].shared = state_of(m, whole);
}

static void study_block(const mapper *m, int time)
{
    const event *e = &m->mapping->timeline.events[time];
    const repetition *r = e->statement.repetition;
    for (const carried_value *c = r->carried; c != r->carried + r->carried_count; c++)
        if (e->kind == EVENT_ENTER) {
            m->values[c->final->id].shared = &m->values[c->inside->id];
            for (int k = 1; r->until && k < r->until->reference_count; k++)
                m->values[c->inside->id].everywhere |= r->until->references[k].value == c->inside;
        } else if (e->kind == EVENT_LEAVE) {
            add_use(m, c->next, (use){time, -1, c->inside});
            follow(m, c->inside, c->next);
            if (c->initial)
                follow(m, c->initial, c->inside);
        }
    /* A replay runs in the forward block's snapshots. */
    for (int k = 0; e->kind == EVENT_ENTER && k < repetition_state_count(r); k++) {
        const repetition **forward = &m->forward_blocks[r->replay->store];
        if (repetition_is_replay(r))
            m->values[r->carried[k].inside->id].shared = &m->values[(*forward)->carried[k].inside->id];
        else
            *forward = r;
    }
}

static void study(const mapper *m)
{
    const timeline *t = &m->mapping->timeline;
    for (int time = 0; time < t->count; time++) {
        const statement *s = &t->events[time].statement;
        if (s->kind == STATEMENT_NEST)
            study_task(m, time, task_of_nest(m->arena, s->nest, m->cluster->ranks));
        else if (s->kind == STATEMENT_CALL && call_moves_window(s->call))
            study_window(m, s->call);
        else if (s->kind == STATEMENT_CALL && m->mapping->request.has_scalapack &&
                 spread_call_suits(s->call, m->cluster->ranks))
            m->mapping->events[time].spreads_matrix = true;
        else if (s->kind == STATEMENT_CALL && !s->call->repacking)
            study_task(m, time, task_of_call(m->arena, s->call));
        else if (s->kind == STATEMENT_REPETITION)
            study_block(m, time);
    }
}

/* Inputs and outputs are held throughout. An update takes over its base's memory. */
static void find_resident_bytes(mapper *m)
{
    const program *p = m->mapping->program;
    const timeline *t = &m->mapping->timeline;
    const int *last_uses = timeline_last_uses(m->arena, t, p);
    double *change = ARENA_NEW(m->arena, double, t->count + 1), held = 0;
    for (int v = 0; v < p->value_count; v++) {
        const double bytes = array_expected_bytes(p->values[v]->array) / m->cluster->ranks;
        const int made = t->made_at[v], last = last_uses[v];
        held += last >= 0 ? bytes * ((made < 0) + (last == t->count)) : 0;
        if (made < 0 || last < made || last == t->count)
            continue;
        const task *user = m->mapping->events[last].task;
        change[made] += bytes;
        change[last + !(user && user->nest->base == p->values[v])] -= bytes;
    }
    m->resident_bytes = ARENA_NEW(m->arena, int64_t, t->count);
    for (int time = 0; time < t->count; time++) {
        held += change[time];
        m->resident_bytes[time] = (int64_t)fmin(held, 0x1p62);
    }
}

static void set_home(value_state *s, const division *home)
{
    s->home = *home;
    s->has_home = s->had_home = true;
}

static const division *resolve(const mapper *m, const value *v)
{
    value_state *s = state_of(m, v);
    if (s->has_home)
        return &s->home;
    division home = layout_plain(v->array, m->cluster->ranks);
    s->resolving = true;
    if (s->follows && !state_of(m, s->follows)->resolving) {
        const division *leading = resolve(m, s->follows);
        home = layout_suits(leading, v->array, m->cluster->ranks) ? *leading : home;
    }
    s->resolving = false;
    set_home(s, &home);
    return &s->home;
}

/* How often the value is fetched for its use at that time. */
static double fetches(const mapper *m, const value *v, int time)
{
    const timeline *t = &m->mapping->timeline;
    const int made = t->made_at[v->id], at = m->mapping->request.keeps_copies ? made : time;
    const bool after_block = at == made && made >= 0 && t->events[made].kind == EVENT_LEAVE;
    return at < 0 ? 1 : (double)max64(t->events[after_block ? t->events[made].block : at].repeats, 1);
}

static operand_state operand_of(arena *a, const mapper *m, const value *v, int time)
{
    const value_state *s = state_of(m, v);
    const double runs = (double)max64(m->mapping->timeline.events[time].repeats, 1);
    operand_state state = {.home = s->has_home ? &s->home : NULL, .weight = fetches(m, v, time) / runs};
    demand *demands = ARENA_NEW(a, demand, s->use_count);
    for (const use *u = s->uses; !s->has_home && u != s->uses + s->use_count; u++) {
        const mapped_event *user = &m->mapping->events[u->time];
        if (u->time == time || (u->copied ? !state_of(m, u->copied)->had_home : m->sweep == 0))
            continue;
        const spread where = u->copied ? (spread){.array = v->array, .layout = &state_of(m, u->copied)->home}
                                       : spread_of_access(user->task, &user->placement, u->access, ALL_PANELS);
        demands[state.demand_count++] = (demand){where, fetches(m, v, u->time) / runs};
    }
    state.demands = demands;
    return state;
}

static bool place_task(arena *scratch, const mapper *m, int time, hbltile_diag *diag)
{
    const mapping_request *request = &m->mapping->request;
    mapped_event *e = &m->mapping->events[time];
    const task *t = e->task;
    operand_state *operands = ARENA_NEW(scratch, operand_state, t->access_count);
    for (int k = 0; k < t->access_count; k++)
        operands[k] = operand_of(scratch, m, t->accesses[k].value, time);
    placing s = {.cluster = m->cluster,
                 .task = t,
                 .operands = operands,
                 .room_bytes =
                     max64(request->memory_bytes - m->resident_bytes[time], m->resident_bytes[time] / MIN_ROOM_SHARE),
                 .request = {.ranks = m->cluster->ranks, .memory_bytes = request->memory_bytes}};
    if (t->nest->base)
        s.base = operand_of(scratch, m, t->nest->base, time);
    if (!t->call && !own_grid_parse(t->nest, request->grid, &s.request, diag)) {
        diag->line = t->nest->at.line;
        diag->column = t->nest->at.column;
        return false;
    }
    e->placement = (request->choose ? request->choose : placing_search)(scratch, &s, m->sweep ? &e->placement : NULL);
    division *homes = ARENA_NEW(scratch, division, t->access_count);
    e->estimate = placing_estimate(&s, &e->placement, homes);
    if (t->nest->base && !s.base.home)
        set_home(state_of(m, t->nest->base), &homes[0]);
    for (int k = 0; k < t->access_count; k++)
        if (!state_of(m, t->accesses[k].value)->has_home)
            set_home(state_of(m, t->accesses[k].value), &homes[k]);
    return true;
}

static void place_repacking(const mapper *m, int time, const call *c)
{
    value_state *source = state_of(m, c->arguments[0].value);
    const int64_t chunk_bytes = m->mapping->request.chunk_bytes;
    const repack_share share =
        repack_share_of(m->arena, c, source->has_home ? &source->home : NULL, m->cluster->ranks, chunk_bytes);
    if (!source->has_home)
        set_home(source, &share.source);
    set_home(state_of(m, c->results[0].value), &share.result);
    mapped_event *e = &m->mapping->events[time];
    e->repacking = ARENA_COPY(m->arena, &share, 1);
    e->estimate = placing_estimate_repacking(m->cluster, c->results[0].value->array, &share, chunk_bytes);
}

/* ScaLAPACK has a layout of its own, so those of the operands do not matter. */
static void place_spread_call(const mapper *m, int time, const call *c)
{
    for (int k = 0; k < c->argument_count; k++)
        resolve(m, c->arguments[k].value);
    for (int k = 0; k < c->result_count; k++)
        resolve(m, c->results[k].value);
    m->mapping->events[time].estimate = placing_estimate_spread_call(m->cluster, c);
}

/* A window lies as its array does, where that spreads it well; so the array's layout is settled by the end of the pass,
 * before a statement after the block could cut it along the axis that the window moves on. */
static void settle_windows(const mapper *m, int time)
{
    const timeline *t = &m->mapping->timeline;
    const event *e = &t->events[time];
    if (e->statement.kind == STATEMENT_CALL && e->statement.call->kind == CALL_READ_WINDOW) {
        const value *part = e->statement.call->results[0].value;
        const value_state *whole = state_of(m, e->statement.call->arguments[0].value);
        if (whole->has_home && layout_suits(&whole->home, part->array, m->cluster->ranks) &&
            buffer_bytes(part->array) > SMALL_ARRAY_BYTES)
            set_home(state_of(m, part), &whole->home);
    }
    if (e->kind != EVENT_LEAVE)
        return;
    for (const event *inner = &t->events[e->block]; inner < e; inner++)
        if (inner->statement.kind == STATEMENT_CALL && call_moves_window(inner->statement.call))
            resolve(m, inner->statement.call->arguments[0].value);
    const repetition *r = e->statement.repetition;
    for (const carried_value *c = r->carried; c != r->carried + r->carried_count; c++) {
        resolve(m, c->inside);
        if (c->initial && t->made_at[c->initial->id] < 0)
            resolve(m, c->initial);
    }
}

static bool sweep(const mapper *m, hbltile_diag *diag)
{
    const program *p = m->mapping->program;
    for (value_state *s = m->values; s != m->values + p->value_count; s++) {
        s->has_home = false;
        if (s->everywhere || s->value->array->rank == 0)
            set_home(s, &(division){0});
    }
    const division *const *given = m->mapping->request.input_homes;
    for (int i = 0; given && i < p->input_count; i++)
        if (given[i] && !state_of(m, p->inputs[i].value)->has_home)
            set_home(state_of(m, p->inputs[i].value), given[i]);

    for (int time = 0; time < m->mapping->timeline.count; time++) {
        arena scratch = {0};
        const bool placed = !m->mapping->events[time].task || place_task(&scratch, m, time, diag);
        arena_free(&scratch);
        if (!placed)
            return false;
        const statement *s = &m->mapping->timeline.events[time].statement;
        if (s->kind == STATEMENT_CALL && s->call->repacking)
            place_repacking(m, time, s->call);
        if (m->mapping->events[time].spreads_matrix)
            place_spread_call(m, time, s->call);
        settle_windows(m, time);
    }
    for (int v = 0; v < p->value_count; v++)
        m->mapping->homes[v] = *resolve(m, p->values[v]);
    return true;
}

static bool check_grid_names(const mapper *m, hbltile_diag *diag)
{
    int count = 0;
    const nest **nests = NULL;
    for (int time = 0; time < m->mapping->timeline.count; time++)
        if (m->mapping->timeline.events[time].statement.kind == STATEMENT_NEST)
            *ARENA_PUSH(m->arena, nests, count) = m->mapping->timeline.events[time].statement.nest;
    return own_names_check("--grid", m->mapping->request.grid, count, nests, diag);
}

bool mapping_make(arena *a, const program *p, const mapping_request *request, mapping *m, hbltile_diag *diag)
{
    program *live = ARENA_COPY(a, p, 1);
    live->body = program_live_body(a, p);
    const replayed_program replayed = replay_blocks(a, live);
    p = replayed.program;
    *m = (mapping){
        .program = p, .request = *request, .store_count = replayed.store_count, .timeline = timeline_of(a, p)};
    m->flops = flops_of_program(a, live);
    m->events = ARENA_NEW(a, mapped_event, m->timeline.count);
    m->homes = ARENA_NEW(a, division, p->value_count);
    mapper state = {a, m, &m->request.cluster, .values = ARENA_NEW(a, value_state, p->value_count)};
    state.forward_blocks = ARENA_NEW(a, const repetition *, replayed.store_count);
    for (int v = 0; v < p->value_count; v++)
        state.values[v].value = p->values[v];
    if (!check_grid_names(&state, diag))
        return false;
    study(&state);
    find_resident_bytes(&state);
    for (; state.sweep < SWEEPS; state.sweep++)
        if (!sweep(&state, diag))
            return false;
    for (int time = 0; time < m->timeline.count; time++) {
        const estimate *e = &m->events[time].estimate;
        m->seconds += e->seconds * (double)m->timeline.events[time].repeats;
        m->least_bytes = fmax(m->least_bytes, (double)state.resident_bytes[time] + e->bytes);
    }
    return true;
}

static void mix(uint64_t *state, int64_t number)
{
    *state = random_bits(state) + (uint64_t)number;
}

static void mix_division(uint64_t *state, const division *d)
{
    mix(state, d->ranks);
    mix(state, d->cyclic);
    for (const cut *c = d->cuts; c < d->cuts + d->cut_count; c++)
        mix(state, (int64_t)c->stride * NEST_MAX_LOOPS + c->along);
}

int64_t mapping_fingerprint(const mapping *m)
{
    uint64_t state = m->request.keeps_copies;
    for (int v = 0; v < m->program->value_count; v++) {
        mix(&state, buffer_bytes(m->program->values[v]->array));
        mix_division(&state, &m->homes[v]);
    }
    for (int time = 0; time < m->timeline.count; time++) {
        mix(&state, m->timeline.events[time].repeats);
        mix(&state, m->events[time].spreads_matrix);
        mix_division(&state, &m->events[time].placement.grid);
        for (int l = 0; l < NEST_MAX_LOOPS; l++)
            mix(&state, m->events[time].placement.panels[l]);
    }
    return (int64_t)(random_bits(&state) >> 1);
}
