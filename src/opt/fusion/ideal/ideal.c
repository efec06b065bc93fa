/* A plan keeps some values whole in fast memory, and cuts the timeline into parts that run in the room that is left.
 * For each of a ladder of budgets for the kept values, the best cuts are a shortest path through the timeline. */
#include "opt/fusion/ideal/ideal.h"

#include "base/integer.h"
#include "loopnest/draft.h"
#include "loopnest/picking.h"
#include "loopnest/table.h"
#include "opt/fusion/ideal/frontier.h"
#include "opt/fusion/ideal/running.h"
#include "opt/fusion/ideal/time_tiles.h"

#include <math.h>
#include <string.h>

enum {
    MAX_PRODUCTS = 3,     /* in a group; the operands of more crowd each other out */
    REUSE_OF_PRODUCT = 4, /* points for each element of its largest array */
    MAX_FOLLOWERS = 8,    /* in a row, after which a group may end all the same */
    BUDGETS_PER_OCTAVE = 2
};

/* A way to run the events from `first` to `last`. */
typedef struct {
    ideal_part_kind kind;
    int first, last;
    double kept_bytes;
    const frontier *frontier; /* of a group, once it has been needed */
    tree_cost cost;           /* of a call, or of a block's own events, in all passes */
} edge;

typedef struct {
    double bytes;
    kept_set kept;
    int edge_count;
    edge *edges; /* by rising `first` */
} budget;

struct ideal_program {
    arena *arena;
    lifetimes lifetimes;
    double room_factor;
    bool *follows;          /* by time: an elementwise statement that stays with the one before it */
    block_tile_list *tiles; /* by time */
    table frontiers;        /* by the groups' descriptions */
    int budget_count;
    budget *budgets;
    double next_budget_bytes; /* infinite once all that can be kept is */
};

static bool can_be_grouped(const ideal_nest *s)
{
    return s->nest && !s->passes_differ && nest_box_points(s->nest) > 0 && nest_box_points(s->nest) < INT64_MAX;
}

static bool is_product(const nest *n)
{
    for (int r = 0; r < n->reference_count; r++)
        if (nest_box_points(n) / REUSE_OF_PRODUCT < array_elements(n->references[r].value->array))
            return false;
    return true;
}

static bool is_follower(const lifetimes *l, const nest *before, const nest *n)
{
    const value *v = before->references[0].value;
    return reference_loops(&n->references[0]) == all_loops(n) && nest_box_points(n) == array_elements(v->array) &&
           l->values[v->id].users == 1 && (n->base == v || nest_reads(n, v));
}

ideal_program *ideal_analyse(arena *a, const program *p, const timeline *t, ideal_nest *nests, double room_factor)
{
    running_bypass_copies(a, t, nests);
    ideal_program *ip = ARENA_NEW(a, ideal_program, 1);
    *ip = (ideal_program){.arena = a,
                          .lifetimes = lifetimes_of(a, p, t, nests),
                          .room_factor = room_factor,
                          .follows = ARENA_NEW(a, bool, t->count + 1),
                          .tiles = ARENA_NEW(a, block_tile_list, t->count),
                          .frontiers.arena = a};
    const lifetimes *l = &ip->lifetimes;
    for (int time = 0, followers = 0; time < t->count; time++) {
        if (l->is_needed[time] && t->events[time].kind == EVENT_ENTER)
            ip->tiles[time] = block_tiles_of(a, l, time);
        ip->follows[time] = time && followers < MAX_FOLLOWERS && can_be_grouped(&nests[time - 1]) &&
                            can_be_grouped(&nests[time]) && is_follower(l, nests[time - 1].nest, nests[time].nest);
        followers = ip->follows[time] ? followers + 1 : 0;
    }
    for (value_family *f = l->families; f != l->families + p->value_count; f++) {
        f->is_brief = f->traffic_bytes == 0;
        for (int time = f->first + 1; f->is_brief && time <= f->last; time++)
            f->is_brief = ip->follows[time];
    }
    return ip;
}

bool ideal_needs(const ideal_program *ip, int time)
{
    return ip->lifetimes.is_needed[time];
}

typedef struct {
    arena arena;
    int count;
    int64_t *items;
} description;

static void describe(description *d, int64_t item)
{
    *ARENA_PUSH(&d->arena, d->items, d->count) = item;
}

static void describe_forms(description *d, const nest *n, const affine *forms, int count)
{
    describe(d, count);
    for (const affine *f = forms; f != forms + count; f++)
        for (int l = 0; l <= n->loop_count; l++)
            describe(d, l < n->loop_count ? f->coefficient[l] : f->constant);
}

/* Values and arrays go by the order in which they first appear. */
static void describe_identity(description *d, table *seen, const void *identity)
{
    void **slot = table_slot(seen, (const void *)&identity, sizeof identity);
    if (!*slot)
        *slot = ARENA_COPY(&d->arena, &seen->count, 1);
    describe(d, (int64_t) * (const size_t *)*slot);
}

static void describe_body(description *d, table *seen, const expr *e)
{
    const size_t known = seen->count;
    describe_identity(d, seen, e);
    if (seen->count == known)
        return;
    describe(d, ((int64_t)e->reference * 256) + e->kind);
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        describe_body(d, seen, e->operand[k]);
}

/* All that a group's frontier depends on, so that equal layers share one. */
static void describe_group(description *d, const lifetimes *l, const kept_set *kept, const edge *e)
{
    table seen = {.arena = &d->arena};
    for (int time = e->first; time <= e->last; time++) {
        const nest *n = l->nests[time].nest;
        if (!l->is_needed[time])
            continue;
        const int64_t head[] = {n->loop_count,
                                n->reference_count,
                                n->reduce,
                                n->accumulates,
                                n->base != NULL,
                                l->nests[time].sum_bytes,
                                l->values[n->references[0].value->id].users};
        for (size_t k = 0; k < sizeof head / sizeof *head; k++)
            describe(d, head[k]);
        for (int k = 0; k < n->loop_count; k++)
            describe(d, n->loops[k].extent);
        describe_forms(d, n, n->constraints, n->constraint_count);
        describe_forms(d, n, n->exclusions, n->exclusion_count);
        describe_body(d, &seen, n->body);

        for (int r = n->base ? -1 : 0; r < n->reference_count; r++) {
            const value *v = r < 0 ? n->base : n->references[r].value;
            describe_identity(d, &seen, v);
            describe_identity(d, &seen, v->array);
            describe(d, (2 * l->values[v->id].bytes) + kept_during(l, kept, v, e->first, e->last));
            describe_forms(d, n, n->references[r < 0 ? 0 : r].subscripts, v->array->rank);
            for (int axis = 0; axis < v->array->rank; axis++)
                describe(d, v->array->shape[axis]);
        }
    }
}

static const frontier *frontier_of(ideal_program *ip, const kept_set *kept, edge *e)
{
    if (e->frontier)
        return e->frontier;
    description d = {0};
    describe_group(&d, &ip->lifetimes, kept, e);
    void **known = table_slot(&ip->frontiers, d.items, (size_t)d.count * sizeof *d.items);
    arena_free(&d.arena);
    if (!*known) {
        const frontier found = frontier_find(ip->arena, &ip->lifetimes, kept, e->first, e->last);
        *known = ARENA_COPY(ip->arena, &found, 1);
    }
    return e->frontier = *known;
}

static edge *add_edge(const ideal_program *ip, budget *b, ideal_part_kind kind, int first, int last)
{
    edge *e = ARENA_PUSH(ip->arena, b->edges, b->edge_count);
    *e = (edge){kind, first, last, .kept_bytes = kept_bytes_during(&ip->lifetimes, &b->kept, first, last)};
    return e;
}

static void add_groups(const ideal_program *ip, budget *b, int first)
{
    const lifetimes *l = &ip->lifetimes;
    int statements = 0, products = 0;
    for (int last = first; last < l->timeline->count && can_be_grouped(&l->nests[last]); last++) {
        if (!l->is_needed[last])
            continue;
        products += is_product(l->nests[last].nest);
        if (++statements > TREE_MAX_STATEMENTS || products > MAX_PRODUCTS)
            return;
        if (last > first && !ip->follows[last + 1])
            add_edge(ip, b, PART_GROUP, first, last);
    }
}

/* Element by element, as if no two positions were near in time. A scatter loads and stores each element that it names,
 * and clears it first unless it accumulates. */
static tree_cost cost_of_picking(const lifetimes *l, const call *c)
{
    const lifetime *part = &l->values[picking_part(c)->value->id];
    const double whole_bytes = l->values[c->arguments[0].value->id].bytes;
    const double points = (double)array_elements(picking_part(c)->value->array);
    const int passes = c->kind == CALL_SCATTER && !c->picking->accumulates ? 2 : 1;
    const int moves = c->kind == CALL_SCATTER ? 1 + passes : 1;
    tree_cost cost = {part->bytes + whole_bytes, lifetime_bytes(part) + (moves * points * whole_bytes)};
    for (int k = 0; k < picking_position_count(c); k++) {
        const lifetime *position = &l->values[picking_positions(c)[k].value->id];
        cost.room_bytes += position->bytes;
        cost.traffic_bytes += passes * (k ? points * position->bytes : lifetime_bytes(position));
    }
    return cost;
}

/* A solver is only known to move each operand once if they all fit. A window is copied element by element. */
static tree_cost cost_of_call(const lifetimes *l, const call *c)
{
    if (c->kind == CALL_READ_WINDOW || c->kind == CALL_WRITE_WINDOW) {
        const lifetime *window = &l->values[(c->kind == CALL_READ_WINDOW ? c->results : &c->arguments[1])->value->id];
        return (tree_cost){window->bytes, 2 * lifetime_bytes(window)};
    }
    if (call_picks(c))
        return cost_of_picking(l, c);
    double bytes = 0;
    for (int k = 0; k < c->argument_count + c->result_count; k++)
        bytes += lifetime_bytes(
            &l->values[(k < c->result_count ? &c->results[k] : &c->arguments[k - c->result_count])->value->id]);
    return (tree_cost){c->kind == CALL_REPACK ? sizeof(double) : bytes, bytes};
}

static double bytes_unless_kept(const lifetimes *l, const kept_set *kept, const value *v, bool is_whole)
{
    const lifetime *own = &l->values[v->id];
    return kept->has_family[own->family] ? 0 : is_whole ? lifetime_bytes(own) : own->bytes;
}

/* Of a call, or of the test that ends a block. */
static tree_cost cost_of_event(const lifetimes *l, const kept_set *kept, const event *e)
{
    tree_cost cost = e->statement.kind == STATEMENT_CALL ? cost_of_call(l, e->statement.call) : (tree_cost){0};
    const nest *until = e->kind == EVENT_TEST ? event_nest(e) : NULL;
    for (int r = 1; until && r < until->reference_count; r++)
        cost.traffic_bytes += bytes_unless_kept(l, kept, until->references[r].value, false);
    for (int k = 0; e->kind == EVENT_LEAVE && k < e->statement.repetition->carried_count; k++)
        if (e->statement.repetition->carried[k].settles)
            cost.traffic_bytes += 2 * bytes_unless_kept(l, kept, e->statement.repetition->carried[k].next, true);
    cost.traffic_bytes *= (double)e->repeats;
    return cost;
}

static bool keeps_all_of(const lifetimes *l, const kept_set *kept, int time)
{
    const nest *n = l->nests[time].nest;
    for (int r = 0; r < n->reference_count; r++)
        if (!kept_during(l, kept, n->references[r].value, time, time))
            return false;
    return true;
}

static bool keeps_any_of(const lifetimes *l, const kept_set *kept, int first, int last)
{
    for (int time = first; time <= last; time++)
        for (int r = 0; l->nests[time].nest && r < l->nests[time].nest->reference_count; r++)
            if (kept->has_family[l->values[l->nests[time].nest->references[r].value->id].family])
                return true;
    return false;
}

static void add_edges_from(const ideal_program *ip, budget *b, int time)
{
    const lifetimes *l = &ip->lifetimes;
    const event *e = &l->timeline->events[time];
    const ideal_nest *s = &l->nests[time];
    if (!l->is_needed[time] || !s->nest || nest_box_points(s->looped) == 0) {
        add_edge(ip, b, PART_CALL, time, time)->cost =
            l->is_needed[time] ? cost_of_event(l, &b->kept, e) : (tree_cost){0};
        if (ip->tiles[time].count && !keeps_any_of(l, &b->kept, time, e->leave))
            add_edge(ip, b, PART_TIME_TILE, time, e->leave);
        return;
    }

    if (kept_bytes_during(l, &b->kept, time, time) == 0)
        add_edge(ip, b, PART_ALONE, time, time);
    else if (can_be_grouped(s) || (keeps_all_of(l, &b->kept, time) && s->sum_bytes == s->result_bytes))
        add_edge(ip, b, PART_GROUP, time, time);
    if (!ip->follows[time])
        add_groups(ip, b, time);
}

/* The first budget is 0. One that keeps the same values as the last adds nothing. */
static void add_budget(ideal_program *ip)
{
    const lifetimes *l = &ip->lifetimes;
    bool is_all;
    budget b = {ip->next_budget_bytes, kept_choose(ip->arena, l, ip->next_budget_bytes, &is_all), 0, NULL};
    ip->next_budget_bytes = is_all ? INFINITY : fmax(b.bytes * exp2(1.0 / BUDGETS_PER_OCTAVE), kept_least_budget(l));
    if (ip->budget_count &&
        !memcmp(b.kept.has_family, ip->budgets[ip->budget_count - 1].kept.has_family, (size_t)l->program->value_count))
        return;

    for (int time = 0; time < l->timeline->count; time++)
        add_edges_from(ip, &b, time);
    *ARENA_PUSH(ip->arena, ip->budgets, ip->budget_count) = b;
}

/* An edge at one capacity. */
typedef struct {
    const edge *edge;
    tree_cost cost; /* its traffic is infinite if it does not fit */
    const frontier_point *point;
    const block_tile *tile;
} weighed_edge;

static weighed_edge weigh(ideal_program *ip, const budget *b, edge *e, double capacity, const double *alone_bytes)
{
    const double room = (capacity - e->kept_bytes) / ip->room_factor;
    const double repeats = (double)ip->lifetimes.timeline->events[e->first].repeats;
    weighed_edge w = {.edge = e, .cost = {0, INFINITY}};
    if (e->kind == PART_ALONE)
        w.cost.traffic_bytes = alone_bytes[e->first];
    else if (e->kind == PART_CALL && (e->cost.room_bytes == 0 || e->cost.room_bytes <= room))
        w.cost = e->cost;
    else if (e->kind == PART_GROUP && room >= 0 && isfinite(ip->room_factor))
        w.point = frontier_best(frontier_of(ip, &b->kept, e), room);

    const block_tile_list *tiles = &ip->tiles[e->first];
    for (int k = 0; e->kind == PART_TIME_TILE && k < tiles->count; k++)
        if (tiles->items[k].cost.room_bytes <= room &&
            (!w.tile || tiles->items[k].cost.traffic_bytes < w.tile->cost.traffic_bytes))
            w.tile = &tiles->items[k];

    if (w.point || w.tile) {
        w.cost = w.point ? w.point->cost : w.tile->cost;
        w.cost = (tree_cost){w.cost.room_bytes * ip->room_factor, w.cost.traffic_bytes * repeats};
    }
    return w;
}

/* Fills in, for each time, the last edge of the cheapest way to get there, and gives the whole way's traffic. Of equal
 * ways, that with the latest last edge wins, so that nothing is fused in vain. No way is followed past `to_beat`. */
static double shortest_path(ideal_program *ip, const budget *b, double capacity, const double *alone_bytes,
                            double to_beat, weighed_edge *last_edges)
{
    arena scratch = {0};
    const int count = ip->lifetimes.timeline->count;
    double *bytes = ARENA_NEW(&scratch, double, count + 1);
    for (int time = 0; time <= count; time++)
        bytes[time] = time ? INFINITY : b->kept.traffic_bytes;

    for (edge *e = b->edges; e != b->edges + b->edge_count; e++) {
        if (bytes[e->first] >= to_beat || bytes[e->first] > bytes[e->last + 1])
            continue;
        const weighed_edge w = weigh(ip, b, e, capacity, alone_bytes);
        if (bytes[e->first] + w.cost.traffic_bytes <= bytes[e->last + 1]) {
            bytes[e->last + 1] = bytes[e->first] + w.cost.traffic_bytes;
            last_edges[e->last + 1] = w;
        }
    }
    const double total = bytes[count];
    arena_free(&scratch);
    return total;
}

static ideal_part part_of(const ideal_program *ip, const budget *b, const weighed_edge *w)
{
    const edge *e = w->edge;
    ideal_part part = {e->kind,      1, ARENA_COPY(ip->arena, &e->first, 1), w->cost.traffic_bytes, w->cost.room_bytes,
                       .forms = NULL};
    if (w->tile)
        block_tile_write_part(ip->arena, &ip->lifetimes, e->first, w->tile, &part);
    if (w->point) {
        arena scratch = {0};
        tree_list *trees = ARENA_NEW(&scratch, tree_list, 1);
        trees_list(&scratch, &ip->lifetimes, e->first, e->last, trees);
        const tree_model *m =
            tree_model_make(&scratch, &ip->lifetimes, &b->kept, e->first, e->last, &trees->items[w->point->tree]);
        tree_write_part(ip->arena, m, &w->point->setting, &part);
        arena_free(&scratch);
    }
    return part;
}

/* Lists the parts that end before this time, and marks the families that some part finds in fast memory. */
static void add_parts(const ideal_program *ip, const budget *b, const weighed_edge *last_edges, ideal_plan *plan)
{
    const lifetimes *l = &ip->lifetimes;
    bool *is_kept = ARENA_NEW(ip->arena, bool, l->program->value_count);
    ideal_part *next = ARENA_NEW(ip->arena, ideal_part, l->timeline->count) + l->timeline->count;
    for (int time = l->timeline->count; time > 0; time = last_edges[time].edge->first) {
        const weighed_edge *w = &last_edges[time];
        if (w->edge->kind == PART_CALL && w->cost.traffic_bytes == 0)
            continue;
        *--next = part_of(ip, b, w);
        plan->part_count++;
        for (int k = 0; next->kind == PART_GROUP && k < next->count; k++) {
            const nest *n = l->nests[next->times[k]].nest;
            for (const reference *r = n->references; r != n->references + n->reference_count; r++)
                is_kept[r->value->id] |= kept_during(l, &b->kept, r->value, w->edge->first, w->edge->last);
        }
    }
    plan->parts = next;
    for (int id = 0; id < l->program->value_count; id++)
        if (is_kept[id])
            *ARENA_PUSH(ip->arena, plan->kept, plan->kept_count) = l->values[id].value;
}

ideal_plan ideal_plan_at(ideal_program *ip, int64_t capacity_bytes, const double *alone_bytes)
{
    /* A budget's values may take less than it allows, so the first one past the capacity is tried too. */
    const double capacity = (double)capacity_bytes, most = capacity * exp2(1.0 / BUDGETS_PER_OCTAVE);
    while (ip->next_budget_bytes <= (isinf(ip->room_factor) ? 0 : most))
        add_budget(ip);

    arena scratch = {0};
    weighed_edge *last_edges = ARENA_NEW(&scratch, weighed_edge, ip->lifetimes.timeline->count + 1);
    ideal_plan plan = {.traffic_bytes = INFINITY};
    const budget *best = NULL;
    for (const budget *b = ip->budgets; b != ip->budgets + ip->budget_count && b->bytes <= most; b++) {
        const double bytes = shortest_path(ip, b, capacity, alone_bytes, plan.traffic_bytes, last_edges);
        best = bytes < plan.traffic_bytes ? b : best;
        plan.traffic_bytes = fmin(plan.traffic_bytes, bytes);
    }
    if (best) {
        shortest_path(ip, best, capacity, alone_bytes, INFINITY, last_edges);
        add_parts(ip, best, last_edges, &plan);
        plan.kept_traffic_bytes = best->kept.traffic_bytes;
    }
    arena_free(&scratch);
    return plan;
}
