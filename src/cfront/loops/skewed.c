#include "cfront/loops/skewed.h"

#include "base/integer.h"
#include "cfront/scop/index.h"

#include <isl/id.h>
#include <isl/options.h>
#include <isl/schedule_node.h>

/* Three tiles of 32 by 32 by 256 doubles fit a second-level cache, and rows of 256 keep vectors busy. */
enum { TILE_SIDE = 32, TILE_ROW = 256 };
/* What it costs a loop to be the innermost, for each such thing along it. */
enum { SUM_COST = 1, STRIDE_COST = 2, RECURRENCE_COST = 16 };
/* With symbols and many statements, as in an ADI step, the numbers in the scheduler's integer programs grow so long
 * that it would use up its time (allowance.h) and find nothing. */
enum { FEW_UNITS = 2 };

typedef struct {
    const c_partial_order *order;
    const c_unit_of_work *largest;
    const c_tile_request *request;
    bool tiles_largest;
} tiler;

static double points_of(const scop *s, const c_unit_of_work *unit)
{
    return set_size(s->arena, s->statements[unit->first].domain);
}

/* From the runs of the unit in the band with the most points to the band's members. */
static isl_map *schedule_of_largest(const tiler *t, isl_schedule_node *band, const c_unit_of_work **unit)
{
    isl_union_map *all = isl_union_map_intersect_domain(isl_schedule_node_band_get_partial_schedule_union_map(band),
                                                        isl_schedule_node_get_domain(band));
    isl_map_list *each = isl_union_map_get_map_list(all);
    isl_map *largest = NULL;
    for (int k = 0; k < isl_map_list_size(each); k++) {
        isl_map *own = isl_map_list_get_at(each, k);
        const c_unit_of_work *named = c_unit_named(t->order, isl_map_get_tuple_name(own, isl_dim_in));
        const bool is_larger =
            !largest || named == t->largest ||
            (*unit != t->largest && points_of(t->order->scop, named) > points_of(t->order->scop, *unit));
        isl_map_free(is_larger ? largest : own);
        largest = is_larger ? own : largest;
        *unit = is_larger ? named : *unit;
    }
    isl_map_list_free(each);
    isl_union_map_free(all);
    return largest;
}

/* Takes the map between neighbouring runs. 0 if the access stays at one element, 1 if it goes to the next, else 2. */
static int step_of_access(const c_access *x, isl_map *next)
{
    next = isl_map_apply_domain(isl_map_apply_range(next, isl_map_copy(x->map)), isl_map_copy(x->map));
    isl_set *steps = isl_map_deltas(next);
    int step = 0;
    for (int axis = 0; axis < x->variable->rank; axis++) {
        const affine own = affine_of_loop(axis);
        interval range = {0, 0};
        if (isl_set_is_empty(steps) == isl_bool_false && !set_range(steps, &own, &range))
            range.high = 2;
        const int64_t length = max64(abs64(range.low), abs64(range.high));
        step = (int)max64(step, min64(axis == x->variable->rank - 1 ? length : 2 * length, 2));
    }
    isl_set_free(steps);
    return step;
}

static int cost_as_innermost(const tiler *t, const c_unit_of_work *unit, isl_map *schedule, int member)
{
    const scop *s = t->order->scop;
    isl_multi_aff *shift = isl_multi_aff_identity_on_domain_space(isl_space_range(isl_map_get_space(schedule)));
    shift = isl_multi_aff_set_at(shift, member, isl_aff_add_constant_si(isl_multi_aff_get_at(shift, member), 1));
    isl_map *plain = isl_map_reset_tuple_id(isl_map_copy(schedule), isl_dim_in);
    isl_map *next = isl_map_apply_range(isl_map_copy(plain), isl_map_from_multi_aff(shift));
    next = isl_map_apply_range(next, isl_map_reverse(plain));

    int cost = 0;
    if (c_carries(t->order, isl_union_map_from_map(isl_map_copy(schedule)), member)) {
        const c_access *sum = c_summed_by(t->order, unit);
        cost = sum && !step_of_access(sum, isl_map_copy(next)) ? SUM_COST : RECURRENCE_COST;
    }
    int strided = 0;
    for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++)
        if (x->statement >= unit->first && x->statement < unit->end && x->variable->rank)
            strided += step_of_access(x, isl_map_copy(next)) > 1;
    isl_map_free(next);
    return cost + (int)min64((int64_t)STRIDE_COST * strided, RECURRENCE_COST - 1);
}

/* Takes the members, and adds member `from` to member `to`. Their band stays permutable, and `from` carries nothing. */
static isl_multi_union_pw_aff *skewed(isl_multi_union_pw_aff *members, int to, int from)
{
    isl_union_pw_aff *sum =
        isl_union_pw_aff_add(isl_multi_union_pw_aff_get_at(members, to), isl_multi_union_pw_aff_get_at(members, from));
    return isl_multi_union_pw_aff_set_at(members, to, sum);
}

/* A member's tile is at most a third of its range, so that a wavefront has several. */
static int64_t side_of(isl_map *schedule, int member, int64_t wanted)
{
    isl_set *values = isl_map_range(isl_map_copy(schedule));
    const affine own = affine_of_loop(member);
    interval range;
    const bool is_known = set_range(values, &own, &range);
    isl_set_free(values);
    return is_known ? max64(min64(wanted, (range.high - range.low + 1) / 3), 2) : wanted;
}

/* The members of a permutable band may come in any order, among tiles and within one. */
static isl_schedule_node *tile_band(tiler *t, isl_schedule_node *band)
{
    const scop *s = t->order->scop;
    const int count = isl_schedule_node_band_n_member(band);
    const bool is_parallel = isl_schedule_node_band_member_get_coincident(band, 0) == isl_bool_true;
    const c_unit_of_work *unit = NULL;
    isl_map *schedule = schedule_of_largest(t, band, &unit);
    if (!schedule || !unit || count < 2 || isl_schedule_node_band_get_permutable(band) != isl_bool_true ||
        !(t->request->reuses || (t->request->has_rows && is_parallel))) {
        isl_map_free(schedule);
        return band;
    }
    const bool is_whole = count == s->statements[unit->first].depth;
    t->tiles_largest |= unit == t->largest && (is_whole || !t->request->has_lanes);

    int innermost = count - 1, least = INT32_MAX;
    for (int member = count - 1; is_whole && member >= 0; member--) {
        const int cost = cost_as_innermost(t, unit, schedule, member);
        innermost = cost < least ? member : innermost;
        least = cost < least ? cost : least;
    }

    isl_multi_union_pw_aff *members = isl_schedule_node_band_get_partial_schedule(band);
    isl_multi_union_pw_aff *points = isl_multi_union_pw_aff_copy(members),
                           *tiles = isl_multi_union_pw_aff_copy(members);
    for (int member = 0; member < count; member++) {
        isl_union_pw_aff *own = isl_multi_union_pw_aff_get_at(members, member);
        const int place = member == innermost ? count - 1 : member - (member > innermost);
        const int64_t row = t->request->reuses ? TILE_ROW : INT32_MAX;
        int64_t side = side_of(schedule, member,
                               is_whole && member == innermost && least < SUM_COST + STRIDE_COST ? row : TILE_SIDE);
        side = !t->request->reuses && is_whole && member == innermost ? (side + 1) * 4 : side;
        points = isl_multi_union_pw_aff_set_at(points, place, isl_union_pw_aff_copy(own));
        own = isl_union_pw_aff_floor(isl_union_pw_aff_scale_down_val(own, isl_val_int_from_si(s->isl, side)));
        tiles = isl_multi_union_pw_aff_set_at(tiles, member, own);
    }
    isl_multi_union_pw_aff_free(members);
    isl_map_free(schedule);
    tiles = is_parallel ? tiles : skewed(tiles, 0, 1);
    if (is_whole && least >= STRIDE_COST * 3) /* each run would wait for the one before it */
        points = skewed(points, count - 2, count - 1);

    band = isl_schedule_node_insert_partial_schedule(isl_schedule_node_delete(band), points);
    for (int member = 0; member < count; member++)
        band = isl_schedule_node_band_member_set_ast_loop_type(
            band, member, member == count - 1 ? isl_ast_loop_separate : isl_ast_loop_default);
    band = isl_schedule_node_insert_mark(band, isl_id_alloc(s->isl, "tile", NULL));
    band = isl_schedule_node_insert_partial_schedule(band, tiles);
    for (int member = 0; member < count; member++)
        band = isl_schedule_node_band_member_set_ast_loop_type(band, member, isl_ast_loop_atomic);
    return band;
}

static isl_schedule_node *tile_outer_bands(tiler *t, isl_schedule_node *node)
{
    if (node && isl_schedule_node_get_type(node) == isl_schedule_node_band)
        return tile_band(t, node);
    for (int k = 0; k < isl_schedule_node_n_children(node); k++)
        node = isl_schedule_node_parent(tile_outer_bands(t, isl_schedule_node_child(node, k)));
    return node;
}

static isl_schedule *tiled_schedule(tiler *t)
{
    const c_partial_order *order = t->order;
    isl_ctx *isl = order->scop->isl;
    isl_options_set_schedule_maximize_band_depth(isl, 1);
    isl_options_set_schedule_outer_coincidence(isl, 0);
    isl_options_set_schedule_whole_component(isl, 1);
    isl_options_set_schedule_max_coefficient(isl, 4);
    isl_options_set_schedule_max_constant_term(isl, 16);

    /* Tiles bring dependent runs together anyway. Asked to do that too, isl skews more than it must. */
    isl_schedule_constraints *wanted = isl_schedule_constraints_on_domain(isl_union_set_copy(order->runs));
    wanted = isl_schedule_constraints_set_validity(wanted, isl_union_map_copy(order->dependences));
    wanted = isl_schedule_constraints_set_coincidence(wanted, isl_union_map_copy(order->dependences));
    isl_schedule *schedule = isl_schedule_constraints_compute_schedule(wanted);
    isl_schedule_node *root = tile_outer_bands(t, isl_schedule_get_root(schedule));
    isl_schedule_free(schedule);
    schedule = t->tiles_largest ? isl_schedule_node_get_schedule(root) : NULL;
    isl_schedule_node_free(root);
    return schedule;
}

const c_code *c_skewed_tiles(const c_tile_request *request)
{
    const scop *s = request->order->scop;
    c_partial_order order;
    tiler t = {.order = &order, .request = request};
    const bool is_free = c_partial_order_of(request->order, request->has, &order) &&
                         (order.count <= FEW_UNITS || (!s->symbols && !request->has_lanes));
    if (is_free)
        c_find_direct_dependences(&order);
    for (int k = 0; is_free && k < order.count; k++)
        if (!t.largest || points_of(s, &order.units[k]) > points_of(s, t.largest))
            t.largest = &order.units[k];
    isl_schedule *schedule = is_free ? tiled_schedule(&t) : NULL;
    const c_code *code = schedule ? c_code_of(&order, schedule) : NULL;
    c_partial_order_release(&order);
    return code;
}
