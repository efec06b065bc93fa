#include "report/program/fused.h"

#include "base/stop.h"
#include "loopnest/support.h"
#include "opt/fusion/ideal/simulation.h"
#include "report/json.h"
#include "report/program/groups.h"
#include "tiler/search.h"

#include <math.h>
#include <string.h>

enum { NOT_LISTED = -1 };

/* A program has one, and a C file one for each region, which run one after another. */
typedef struct {
    listing list;
    timeline timeline;
    ideal_nest *nests; /* by time */
    int *numbers;      /* by time: the nest's place in the list */
    int *places;       /* by time: its place in "statements", or NOT_LISTED */
    ideal_program *ideal;
} piece;

struct fused_program {
    arena *arena;
    const settings *options;
    bool is_c;
    bool is_echo; /* its nests are not those that the answer lists */
    int count, statement_count;
    piece *pieces;
    const listing *only; /* NULL, or that of a C file with one statement, whose own schedule is the program's too */
};

static bool describe_nest(const fused_program *f, const listing *list, int number, ideal_nest *made)
{
    const nest *n = list->nests[number];
    const nest_passes *passes = &list->passes[number];
    const statement_part part = list->parts ? list->parts[number] : (statement_part){0};
    const dtype result = n->references[0].value->array->type;
    const dtype usual = f->is_c ? result : accumulator_usual(result);
    accumulation sums;
    hbltile_diag too_narrow;
    if (nest_is_sparse(n) ||
        !accumulation_of(f->arena, n, &part, f->options->has_accumulator ? f->options->accumulator : usual, &sums,
                         &too_narrow))
        return false;

    *made = (ideal_nest){.nest = n,
                         .looped = passes->looped ? passes->looped : n,
                         .pass_loops = passes->pass_loops,
                         .passes_differ = passes->differ,
                         .sum_bytes = dtype_bytes(result) + sums.extra_bytes,
                         .result_bytes = dtype_bytes(result) + (sums.ends_wide ? sums.extra_bytes : 0)};
    return true;
}

static bool add_piece(fused_program *f, const listing *list)
{
    arena *a = f->arena;
    piece *own = &f->pieces[f->count++];
    own->list = *list;
    own->timeline = timeline_of(a, list->program);
    const timeline *t = &own->timeline;
    own->nests = ARENA_NEW(a, ideal_nest, t->count);
    own->numbers = ARENA_NEW(a, int, t->count);
    own->places = ARENA_NEW(a, int, t->count);
    for (int time = 0, number = 0; time < t->count; time++) {
        own->numbers[time] = number;
        if (t->events[time].statement.kind == STATEMENT_NEST && !describe_nest(f, list, number++, &own->nests[time]))
            return false;

        /* The bound of C as it is written counts every statement, and takes each pass to wait for its sums. */
        const bool is_as_written = f->is_c && !f->options->optimized && own->nests[time].nest;
        own->nests[time].always_runs = is_as_written;
        own->nests[time].reads_final_sums = is_as_written && t->events[time].block >= 0;
    }

    /* No group's tiles are multiples of anything. */
    const double room_factor = f->options->multiple_of ? INFINITY : f->options->double_buffer ? 2 : 1;
    own->ideal = ideal_analyse(a, list->program, t, own->nests, room_factor);
    for (int time = 0; time < t->count; time++) {
        const bool is_listed = own->nests[time].nest || t->events[time].statement.kind == STATEMENT_CALL;
        own->places[time] = is_listed && ideal_needs(own->ideal, time) ? f->statement_count++ : NOT_LISTED;
    }
    return true;
}

static bool add_region(fused_program *f, const c_region *region)
{
    if (!region->echo_is_whole || !region->program)
        return false;
    hbltile_diag refusal;
    const program_forms echo = {.analysed = loopnest_parse(f->arena, region->echo, strlen(region->echo),
                                                           &(bindings){.for_analysis = true}, &refusal)};
    listing list;
    if (!echo.analysed || !listing_of_statements(f->arena, &echo, f->options, &list, &refusal))
        return false;
    list.is_c = true;
    return add_piece(f, &list);
}

fused_program *fused_program_of(arena *a, const program_forms *p, const settings *o, const listing *list)
{
    fused_program *f = ARENA_NEW(a, fused_program, 1);
    *f = (fused_program){a, o, .is_c = p->c != NULL, .is_echo = p->c != NULL,
                         .pieces = ARENA_NEW(a, piece, p->c ? p->c->region_count : 1)};

    /* The listed nests have the luckiest subscripts and conditions, but a schedule must serve any. */
    if (!p->c && !o->optimized && accesses_follow_data(a, p->bounded)) {
        listing picked;
        hbltile_diag refusal;
        f->is_echo = true;
        return listing_of_statements(a, &(program_forms){.analysed = p->bounded}, o, &picked, &refusal) &&
                       add_piece(f, &picked)
                   ? f
                   : NULL;
    }
    if (!p->c || !list->in_c)
        return list->program && add_piece(f, list) ? f : NULL;

    for (int r = 0; r < p->c->region_count; r++)
        if (!add_region(f, &p->c->regions[r]))
            return NULL;
    if (list->count == 1 && f->statement_count == 1 && f->count == 1 && !o->simulate)
        f->only = ARENA_COPY(a, list, 1);
    return f;
}

static json_t *bytes_of(double bytes)
{
    return report_at_most(bytes < 0x1p63 ? (int64_t)bytes : INT64_MAX);
}

static const char *name_at(const piece *own, int time)
{
    const statement *s = &own->timeline.events[time].statement;
    return s->kind == STATEMENT_CALL   ? s->call->name
           : s->kind == STATEMENT_NEST ? s->nest->name
                                       : "the test of a block";
}

static void add_part(const fused_program *f, const piece *own, const ideal_part *part, json_t *groups)
{
    const bool has_loops = part->kind == PART_GROUP || part->kind == PART_TIME_TILE;
    json_t *group = report_add(groups, NULL, has_loops ? report_group(f->arena, &part->root) : json_object());
    if (has_loops)
        report_add(group, "buffer_bytes", bytes_of(part->room_bytes));
    else
        report_add(group, "statements", json_pack("[s]", name_at(own, part->times[0])));
    report_add(group, "traffic_bytes", bytes_of(part->traffic_bytes));
    json_t *running = part->running_count ? report_add(group, "running", json_array()) : NULL;
    for (int k = 0; k < part->running_count; k++)
        report_add(running, NULL, json_string(part->running[k]->array->name));

    json_t *places = report_add(group, "places", json_array());
    for (int k = 0; k < part->count; k++)
        if (own->places[part->times[k]] != NOT_LISTED)
            report_add(places, NULL, json_integer(own->places[part->times[k]]));
}

static void add_plan(const fused_program *f, const piece *own, const ideal_plan *plan, json_t *level)
{
    for (const ideal_part *part = plan->parts; part != plan->parts + plan->part_count; part++)
        add_part(f, own, part, json_object_get(level, "groups"));

    json_t *kept = json_object_get(level, "kept");
    table seen = {.arena = f->arena};
    for (int k = 0; k < plan->kept_count; k++) {
        const char *name = plan->kept[k]->array->name;
        void **slot = table_slot(&seen, name, strlen(name));
        if (!*slot)
            *slot = report_add(kept, NULL, json_string(name));
    }
}

/* The statement whose result a value is, through the blocks that carry it. */
static int maker_of(const piece *own, const value *v)
{
    for (int hops = 0; v && hops <= own->timeline.count; hops++) {
        const int time = own->timeline.made_at[v->id];
        if (time < 0 || own->timeline.events[time].kind == EVENT_STATEMENT)
            return time < 0 ? NOT_LISTED : own->places[time];
        const repetition *r = own->timeline.events[time].statement.repetition;
        const value *next = NULL;
        for (const carried_value *c = r->carried; c != r->carried + r->carried_count; c++)
            next = c->inside == v || c->final == v ? c->next : next;
        v = next;
    }
    return NOT_LISTED;
}

typedef struct {
    const piece *piece;
    json_t *reads;
} read_list;

static void add_read(void *context, const value *v)
{
    const read_list *list = context;
    json_t *read = json_pack("{ss}", "array", v->array->name), *known;
    report_add(read, "bytes", bytes_of((double)array_elements(v->array) * dtype_bytes(v->array->type)));
    if (maker_of(list->piece, v) != NOT_LISTED)
        report_add(read, "from", json_integer(maker_of(list->piece, v)));

    size_t k;
    json_array_foreach (list->reads, k, known)
        if (json_equal(known, read)) {
            json_decref(read);
            return;
        }
    report_add(list->reads, NULL, read);
}

static void add_statements(const fused_program *f, json_t *whole)
{
    json_t *statements = report_add(whole, "statements", json_array());
    for (const piece *own = f->pieces; own != f->pieces + f->count; own++)
        for (int time = 0; time < own->timeline.count; time++) {
            if (own->places[time] == NOT_LISTED)
                continue;
            json_t *entry = report_add(statements, NULL, json_pack("{ss}", "name", name_at(own, time)));
            if (!f->is_echo && own->nests[time].nest)
                report_add(entry, "nest", json_integer(own->numbers[time]));
            event_visit_reads(&own->timeline.events[time], add_read,
                              &(read_list){own, report_add(entry, "reads", json_array())});
        }
}

/* Infinite if the program is too large for that, or has a call, or if the order breaks a dependence. */
static double simulated_bytes(const fused_program *f, const piece *own, const ideal_plan *plan, int64_t capacity_bytes)
{
    if (!ideal_can_simulate(&own->timeline, own->nests, plan))
        return INFINITY;

    schedule *alone = ARENA_NEW(f->arena, schedule, own->timeline.count);
    for (const ideal_part *part = plan->parts; part != plan->parts + plan->part_count; part++) {
        const int time = part->times[0];
        nest_model m;
        traffic moved;
        hbltile_diag refusal;
        if (part->kind == PART_ALONE &&
            !(nest_model_make(f->arena, &own->list, own->numbers[time], own->nests[time].nest, f->options, &m,
                              &refusal) &&
              search_schedule(f->arena, m.sums.wide, &m.rules, 1, &capacity_bytes, &alone[time], &moved, &refusal)))
            return INFINITY;
    }
    const ideal_simulation found =
        ideal_simulate(own->list.program, &own->timeline, own->nests, plan, alone, capacity_bytes);
    return found.is_legal ? (double)found.bytes : INFINITY;
}

static double swept_bytes(const nest_sweep *s, int l)
{
    const int64_t moved = s && l >= s->skipped ? s->all_passes[l - s->skipped].traffic : INT64_MAX;
    return moved < INT64_MAX ? (double)moved : INFINITY;
}

/* The language may need a pass for each iteration of a C statement, and then finds no reuse in it. */
static ideal_plan plan_of_only_statement(const fused_program *f, double bytes)
{
    int time = 0;
    while (f->pieces->places[time] == NOT_LISTED)
        time++;
    const ideal_part part = {PART_ALONE, 1, ARENA_COPY(f->arena, &time, 1), .traffic_bytes = bytes};
    return (ideal_plan){bytes, .part_count = 1, .parts = ARENA_COPY(f->arena, &part, 1)};
}

static ideal_plan plan_at(const fused_program *f, const piece *own, const nest_sweep *alone, int l,
                          int64_t capacity_bytes)
{
    double *bytes = ARENA_NEW(f->arena, double, own->timeline.count);
    for (int time = 0; time < own->timeline.count; time++)
        bytes[time] = swept_bytes(own->nests[time].nest && alone ? &alone[own->numbers[time]] : NULL, l);
    return ideal_plan_at(own->ideal, capacity_bytes, bytes);
}

static void add_level(const fused_program *f, const ideal_plan *plans, int64_t capacity_bytes, bool has_groups,
                      json_t *level)
{
    double bytes = 0, kept_bytes = 0, simulated = 0;
    for (const ideal_plan *plan = plans; plan != plans + f->count; plan++) {
        bytes += plan->traffic_bytes;
        kept_bytes += plan->kept_traffic_bytes;
    }
    report_add(level, "traffic_bytes", bytes_of(bytes));
    if (!has_groups || isinf(bytes))
        return;

    report_add(level, "groups", json_array());
    report_add(level, "kept", json_array());
    report_add(level, "kept_traffic_bytes", bytes_of(kept_bytes));
    for (int k = 0; k < f->count; k++) {
        add_plan(f, &f->pieces[k], &plans[k], level);
        simulated += f->options->simulate ? simulated_bytes(f, &f->pieces[k], &plans[k], capacity_bytes) : 0;
    }
    if (f->options->simulate)
        report_add(report_add(level, "simulated", json_object()), "ideal_bytes", bytes_of(simulated));
}

bool fused_add(fused_program *f, level_list levels, const nest_sweep *alone, const char *key, json_t *root,
               hbltile_diag *diag)
{
    if (!f)
        return true;

    /* A nest that fits no level alone may still fit as part of a group. */
    const nest_sweep **sweeps = ARENA_NEW(f->arena, const nest_sweep *, f->count);
    hbltile_diag too_small;
    for (int k = 0; k < f->count; k++)
        sweeps[k] = alone && !f->is_echo
                        ? alone
                        : sweep_of_nests(f->arena, &f->pieces[k].list, f->options, levels, true, &too_small);

    const nest_sweep *only = f->only ? alone : NULL;
    if (f->only && !only)
        only = sweep_of_nests(f->arena, f->only, f->options, levels, true, &too_small);

    const bool is_main = strcmp(key, "levels") == 0;
    json_t *whole = json_object_get(root, "program"), *level = NULL;
    ideal_plan *plans = ARENA_NEW(f->arena, ideal_plan, f->count);
    for (int l = 0; l < levels.count; l++) {
        if (!stop_check(diag))
            return false;
        for (int k = 0; k < f->count; k++)
            plans[k] = plan_at(f, &f->pieces[k], sweeps[k], l, levels.bytes[l]);
        if (only && swept_bytes(only, l) < plans->traffic_bytes)
            *plans = plan_of_only_statement(f, swept_bytes(only, l));
        level = json_array_get(json_object_get(whole, key), (size_t)l);
        add_level(f, plans, levels.bytes[l], is_main, level);
    }

    if (is_main) {
        add_statements(f, whole);
        json_t *last = json_object_get(level, "groups");
        report_add(whole, "groups", last ? json_incref(last) : json_array());
    }
    return true;
}
