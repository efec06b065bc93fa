#include "cfront/loops/order.h"

#include <isl/flow.h>
#include <stdlib.h>

enum { MAX_UNITS = 24 };

/* The scratch of a scalar whose values never leave a pass of the innermost loop; else NULL. */
static const scratch *passing_scalar(const item_order *o, const c_access *x)
{
    const scratch *own = o->scratch_of[x - o->scop->accesses];
    const c_variable *v = x->variable;
    return own && own->depth == o->scop->statements[x->statement].depth && !own->is_copied_back && !v->rank &&
                   (v->is_inner || !v->symbol->owner)
               ? own
               : NULL;
}

static bool runs_with(const scop *s, const bool *has, int first, int other)
{
    const c_statement *st = &s->statements[first], *next = &s->statements[other];
    return has[other] && st->depth == next->depth && scop_common_depth(st, next) == st->depth &&
           isl_set_is_equal(st->domain, next->domain) == isl_bool_true;
}

static c_unit_of_work unit_from(const item_order *o, const bool *has, int first)
{
    const scop *s = o->scop;
    c_unit_of_work unit = {first, first + 1, .is_private = ARENA_NEW(s->arena, bool, s->function->symbol_count)};
    int most = unit.end;
    while (most < o->item->end && runs_with(s, has, first, most))
        most++;

    bool *is_shared = ARENA_NEW(s->arena, bool, s->function->symbol_count);
    FOR_EACH_OF_UNIT (x, s, &unit) {
        const scratch *own = passing_scalar(o, x);
        bool stays = own;
        for (const c_access *y = s->accesses; stays && y < s->accesses + s->access_count; y++) {
            if (o->scratch_of[y - s->accesses] != own)
                continue;
            stays = y->statement >= first && y->statement < most && passing_scalar(o, y);
            unit.end = stays && y->statement >= unit.end ? y->statement + 1 : unit.end;
        }
        const int number = x->variable->symbol->number;
        is_shared[number] |= !stays;
        unit.is_private[number] = !is_shared[number];
    }
    return unit;
}

/* The new loops declare the old indices again. */
static bool can_leave_loops(const c_statement *st)
{
    for (int l = 0; l < st->depth; l++)
        if (st->loops[l]->iterator->symbol->owner && !st->loops[l]->iterator->is_inner)
            return false;
    return st->access_count > 0;
}

isl_map *c_from_unit(const c_partial_order *order, const c_unit_of_work *unit, isl_map *map)
{
    return isl_map_set_tuple_name(map, isl_dim_in, arena_format(order->scop->arena, "U%d", (int)(unit - order->units)));
}

const c_unit_of_work *c_unit_named(const c_partial_order *order, const char *name)
{
    return &order->units[name ? strtol(name + 1, NULL, 10) : 0];
}

/* Takes all four. From each access of `sinks`, back through `others` to the last of `sure`. */
static isl_union_map *dependences_to(isl_union_map *sinks, isl_union_map *sure, isl_union_map *others,
                                     isl_union_map *times)
{
    isl_union_access_info *problem =
        isl_union_access_info_set_must_source(isl_union_access_info_from_sink(sinks), sure);
    problem = isl_union_access_info_set_schedule_map(isl_union_access_info_set_may_source(problem, others), times);
    isl_union_flow *flow = isl_union_access_info_compute_flow(problem);
    isl_union_map *found = isl_union_flow_get_may_dependence(flow);
    isl_union_flow_free(flow);
    return found;
}

isl_union_map *c_times_of_units(const c_partial_order *order)
{
    const scop *s = order->scop;
    isl_union_map *times = isl_union_map_empty_ctx(s->isl);
    for (const c_unit_of_work *unit = order->units; unit < order->units + order->count; unit++)
        times = isl_union_map_add_map(times, c_time_of_unit(order, unit));
    return times;
}

isl_map *c_time_of_unit(const c_partial_order *order, const c_unit_of_work *unit)
{
    const scop *s = order->scop;
    const c_statement *st = &s->statements[unit->first];
    return c_from_unit(
        order, unit, isl_map_intersect_domain(c_time_of(s, &s->accesses[st->first_access]), isl_set_copy(st->domain)));
}

typedef struct {
    isl_union_map *reads, *sure, *unsure; /* the last two are writes */
} access_maps;

static access_maps accesses_of(const c_partial_order *order, bool with_scalars)
{
    const scop *s = order->scop;
    access_maps all = {isl_union_map_empty_ctx(s->isl), isl_union_map_empty_ctx(s->isl),
                       isl_union_map_empty_ctx(s->isl)};
    for (const c_unit_of_work *unit = order->units; unit < order->units + order->count; unit++)
        FOR_EACH_OF_UNIT (x, s, unit) {
            const c_variable *v = x->variable;
            if (!v->is_written || unit->is_private[v->symbol->number] || (!with_scalars && !v->rank))
                continue;
            isl_union_map **kind = !x->writes ? &all.reads : x->is_certain ? &all.sure : &all.unsure;
            isl_map *map = isl_map_set_tuple_name(isl_map_copy(x->map), isl_dim_out, v->name);
            *kind = isl_union_map_add_map(*kind, c_from_unit(order, unit, map));
        }
    return all;
}

void c_find_direct_dependences(c_partial_order *order)
{
    const access_maps all = accesses_of(order, true);
    isl_union_map *times = c_times_of_units(order);
    order->runs = isl_union_map_domain(isl_union_map_copy(times));

    isl_union_map *writes = isl_union_map_union(isl_union_map_copy(all.sure), isl_union_map_copy(all.unsure));
    isl_union_map *flow = dependences_to(isl_union_map_copy(all.reads), isl_union_map_copy(all.sure),
                                         isl_union_map_copy(all.unsure), isl_union_map_copy(times));
    isl_union_map *overwrites = dependences_to(writes, all.sure, isl_union_map_union(all.reads, all.unsure), times);
    order->dependences = isl_union_map_coalesce(isl_union_map_union(flow, overwrites));
}

isl_union_map *c_conflicts(const c_partial_order *order, bool with_scalars)
{
    const access_maps all = accesses_of(order, with_scalars);
    isl_union_map *writes = isl_union_map_coalesce(isl_union_map_union(all.sure, all.unsure));
    isl_union_map *any = isl_union_map_coalesce(isl_union_map_union(all.reads, isl_union_map_copy(writes)));
    isl_union_map *meets = isl_union_map_apply_range(writes, isl_union_map_reverse(any));
    isl_union_map *back = isl_union_map_reverse(isl_union_map_copy(meets));
    meets = isl_union_map_union(meets, back);

    isl_union_map *earlier = isl_union_map_lex_lt_union_map(c_times_of_units(order), c_times_of_units(order));
    return isl_union_map_coalesce(isl_union_map_intersect(meets, earlier));
}

bool c_partial_order_of(const item_order *o, const bool *has, c_partial_order *order)
{
    const scop *s = o->scop;
    *order = (c_partial_order){.scop = s};
    for (int k = o->item->first; k < o->item->end; k++) {
        if (!has[k] || isl_set_is_empty(s->statements[k].domain) == isl_bool_true)
            continue;
        if (order->count == MAX_UNITS || !can_leave_loops(&s->statements[k]))
            return false;
        const c_unit_of_work unit = unit_from(o, has, k);
        *ARENA_PUSH(s->arena, order->units, order->count) = unit;
        k = unit.end - 1;
    }
    return order->count;
}

void c_partial_order_release(c_partial_order *order)
{
    isl_union_set_free(order->runs);
    isl_union_map_free(order->dependences);
}

const c_access *c_summed_by(const c_partial_order *order, const c_unit_of_work *unit)
{
    const bool is_plain = unit->end == unit->first + 1 && !unit->merges && !unit->saves;
    return is_plain ? scop_sum_of(order->scop, &order->scop->statements[unit->first]) : NULL;
}

typedef struct {
    int dimension;
    bool carries;
} carrier_search;

static isl_stat look_for_carrier(isl_map *pairs, void *context)
{
    carrier_search *search = context;
    for (int d = 0; d < isl_map_dim(pairs, isl_dim_in); d++)
        if (d != search->dimension)
            pairs = isl_map_equate(pairs, isl_dim_in, d, isl_dim_out, d);
    isl_map *same = isl_map_equate(isl_map_copy(pairs), isl_dim_in, search->dimension, isl_dim_out, search->dimension);
    search->carries |= isl_map_is_subset(pairs, same) != isl_bool_true;
    isl_map_free(same);
    isl_map_free(pairs);
    return isl_stat_ok;
}

bool c_carries(const c_partial_order *order, isl_union_map *schedule, int dimension)
{
    isl_union_map *pairs =
        isl_union_map_apply_range(isl_union_map_copy(order->dependences), isl_union_map_copy(schedule));
    pairs = isl_union_map_apply_domain(pairs, schedule);
    carrier_search search = {dimension, false};
    search.carries = isl_union_map_foreach_map(pairs, look_for_carrier, &search) != isl_stat_ok || search.carries;
    isl_union_map_free(pairs);
    return search.carries;
}
