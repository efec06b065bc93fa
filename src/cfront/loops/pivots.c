#include "cfront/loops/pivots.h"

#include "base/integer.h"
#include "cfront/loops/owners.h"
#include "cfront/scop/index.h"
#include "cfront/translate/footprint.h"
#include "loopnest/counting/region.h"

/* A block's pivots should fit a second-level cache. Its own rows run on one thread, so they must be a small share. */
enum { BLOCK_BYTES = 192 << 10, MIN_STEPS = 2, MAX_STEPS = 32, MIN_BLOCKS = 8 };

typedef struct {
    const c_tile_request *request;
    const scop *scop;
    c_partial_order order;
    c_owners owners;
    c_pivot_blocks *blocks;
    bool *reads_pivot;
    affine step; /* the outermost counter */
} planner;

static bool is_written(const planner *p, const c_variable *v)
{
    const scop *s = p->scop;
    for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++)
        if (x->writes && x->variable == v && p->request->has[x->statement])
            return true;
    return false;
}

/* A pivot is saved whether or not the data lead to it, so it must exist. */
static bool can_be_saved(const planner *p, const c_access *x)
{
    const scop *s = p->scop;
    if (!x->variable->rank)
        return p->request->order->scratch_of[x - s->accesses]->depth == 1;
    isl_set *elements = isl_set_intersect_params(isl_map_range(isl_map_copy(x->map)), c_valid_sizes(s));
    const bool exist = c_is_empty(isl_set_subtract(elements, c_sure_elements(s, x->variable)));
    return exist && affine_equal(&x->subscripts[0], &p->step) && !c_node_has_loop(s->statements[x->statement].node);
}

static bool find_pivot_reads(planner *p)
{
    const scop *s = p->scop;
    const c_loop *outermost = p->request->largest->loops[0];
    bool has_any = false;
    for (const c_unit_of_work *unit = p->order.units; unit < p->order.units + p->order.count; unit++) {
        const c_statement *st = &s->statements[unit->first];
        if (!st->depth || st->loops[0] != outermost || outermost->step != 1)
            return false;
        FOR_EACH_OF_UNIT (x, s, unit) {
            if (p->owners.is_private[x->variable->symbol->number] &&
                !p->request->order->scratch_of[x - s->accesses]->depth)
                return false; /* a row's scalars do not last from one step to the next */
            if (!is_written(p, x->variable) || c_is_own(&p->owners, x))
                continue;
            if (!can_be_saved(p, x))
                return false;
            has_any = p->reads_pivot[x - s->accesses] = true;
        }
    }
    return has_any;
}

/* Takes the runs of a statement. */
static isl_set *in_step(const planner *p, isl_set *runs)
{
    runs = isl_set_intersect_params(runs, c_valid_sizes(p->scop));
    return c_within_slab(p->scop, runs, &p->step, "hbl_step", 1);
}

static isl_set *in_row(const planner *p, int statement, isl_set *runs)
{
    return c_within_slab(p->scop, in_step(p, runs), p->owners.of_statement[statement], "hbl_row", 1);
}

/* Takes the runs of a statement, and leaves out those of the pivot row. */
static isl_set *off_pivot(const planner *p, int statement, isl_set *runs)
{
    affine offset = *p->owners.of_statement[statement];
    affine_add_multiple(&offset, -1, &p->step);
    isl_aff *form = c_form_to_isl(p->scop, p->scop->statements[statement].depth, &offset);
    return isl_set_subtract(runs, isl_pw_aff_zero_set(isl_pw_aff_from_aff(form)));
}

/* In one step, a row must read the pivot either before all that the step does to it, or after all. */
static bool find_versions(planner *p)
{
    const scop *s = p->scop;
    isl_set *early = isl_set_empty(isl_space_params_alloc(s->isl, 0)), *late = isl_set_copy(early);
    for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++)
        for (const c_access *y = s->accesses; p->reads_pivot[x - s->accesses] && y < s->accesses + s->access_count;
             y++) {
            if (!y->writes || y->variable != x->variable || !p->request->has[y->statement])
                continue;
            isl_set *before = isl_map_domain(isl_map_equate(c_meetings(s, x, y), isl_dim_in, 0, isl_dim_out, 0));
            isl_set *after = isl_map_range(isl_map_equate(c_meetings(s, y, x), isl_dim_in, 0, isl_dim_out, 0));
            early = isl_set_union(early, isl_set_params(in_row(p, x->statement, off_pivot(p, x->statement, before))));
            late = isl_set_union(late, isl_set_params(in_row(p, x->statement, off_pivot(p, x->statement, after))));
        }

    isl_set *valid = c_valid_sizes(s);
    if (isl_set_is_empty(early) != isl_bool_true)
        p->blocks->is_early = c_loop_condition(s, valid, isl_set_coalesce(isl_set_copy(early)));
    isl_set_free(valid);
    return c_is_empty(isl_set_intersect(early, late));
}

/* Takes the values, of which there are some at every size that pays. */
static void describe_range(const scop *s, isl_set *values, const char **first, const char **last)
{
    values = isl_set_coalesce(isl_set_intersect_params(values, c_valid_sizes(s)));
    isl_set *valid = c_valid_sizes(s),
            *none = isl_set_subtract(isl_set_copy(valid), isl_set_params(isl_set_copy(values)));
    values = isl_set_union(
        values, isl_set_fix_si(isl_set_add_dims(isl_set_from_params(none), isl_dim_set, 1), isl_dim_set, 0, 0));
    *first = c_loop_function(s, valid, isl_set_dim_min(isl_set_copy(values), 0));
    *last = c_loop_function(s, valid, isl_set_dim_max(values, 0));
    isl_set_free(valid);
}

/* Gives the bytes of one pivot at the given sizes. */
static int64_t add_stores(planner *p)
{
    const scop *s = p->scop;
    int64_t bytes = 0;
    for (const c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++) {
        isl_set *columns = isl_set_empty(isl_space_set_alloc(s->isl, 0, 1));
        bool is_read = false;
        for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++) {
            if (x->variable != v || !p->reads_pivot[x - s->accesses])
                continue;
            is_read = true;
            if (v->rank == 2)
                columns =
                    isl_set_union(columns, isl_map_range(isl_map_project_out(isl_map_copy(x->map), isl_dim_out, 0, 1)));
        }
        if (is_read) {
            c_pivot_store *store = ARENA_PUSH(s->arena, p->blocks->stores, p->blocks->store_count);
            store->variable = v;
            describe_range(s, isl_set_copy(columns), &store->first, &store->last);
            bytes += (v->rank == 2 ? v->shape[1] : 1) * v->symbol->type.bytes;
        }
        isl_set_free(columns);
    }
    return bytes;
}

static bool find_ranges(planner *p)
{
    const scop *s = p->scop;
    c_pivot_blocks *blocks = p->blocks;
    isl_set *rows = isl_set_empty(isl_space_set_alloc(s->isl, 0, 1));
    for (const c_unit_of_work *unit = p->order.units; unit < p->order.units + p->order.count; unit++)
        rows = isl_set_union(rows, isl_map_range(c_owner_map(&p->owners, unit->first)));
    isl_set *steps = p->request->largest->loops[0]->domain;
    describe_range(s, isl_set_copy(steps), &blocks->first_step, &blocks->last_step);

    interval range;
    const bool has_range = set_range(rows, &p->step, &range);
    describe_range(s, rows, &blocks->first_row, &blocks->last_row);
    const int64_t fitting = BLOCK_BYTES / max64(add_stores(p), 1);
    if (has_range)
        blocks->steps = (int)max64(min64(min64(fitting, MAX_STEPS), interval_length(range) / MIN_BLOCKS), MIN_STEPS);
    return has_range;
}

/* One unit for each read of a pivot, which has one of the read's runs for each element. */
static isl_union_map *times_of_saves(planner *p)
{
    const scop *s = p->scop;
    isl_union_map *times = isl_union_map_empty_ctx(s->isl);
    for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++) {
        bool is_new = p->reads_pivot[x - s->accesses];
        for (const c_access *y = s->accesses; is_new && y < x; y++)
            is_new = y->statement != x->statement || y->variable != x->variable || !p->reads_pivot[y - s->accesses] ||
                     isl_map_is_subset(x->map, y->map) != isl_bool_true;
        if (!is_new)
            continue;
        c_unit_of_work *unit = ARENA_PUSH(s->arena, p->order.units, p->order.count);
        *unit = (c_unit_of_work){x->statement, x->statement + 1, ARENA_NEW(s->arena, bool, s->function->symbol_count),
                                 .saves = x};
        isl_map *read =
            isl_map_intersect_domain(isl_map_copy(x->map), in_step(p, isl_map_domain(isl_map_copy(x->map))));
        isl_set *runs = isl_map_range(isl_map_lexmin(isl_map_reverse(read)));
        isl_map *time = isl_map_intersect_domain(c_time_of(s, x), runs);
        times = isl_union_map_add_map(times, c_from_unit(&p->order, unit, time));
    }
    return times;
}

static bool is_innermost(const scop *s, const c_statement *st)
{
    for (const c_statement *other = s->statements; other < s->statements + s->statement_count; other++)
        if (other->depth > st->depth && scop_common_depth(st, other) == st->depth)
            return false;
    return true;
}

/* An innermost loop is cut before and after the pivot's column, since only that column is both read and written along
 * it. The three parts follow each other, so the order stays the same. */
static isl_map *split_time(const planner *p, const c_unit_of_work *unit)
{
    const c_statement *st = &p->scop->statements[unit->first];
    const int l = st->depth - 1, place = (2 * l) + 1;
    isl_map *time = c_time_of_unit(&p->order, unit);
    if (!l || st->loops[l]->step != 1 || !is_innermost(p->scop, st)) {
        const int last = isl_map_dim(time, isl_dim_out);
        return isl_map_fix_si(isl_map_add_dims(time, isl_dim_out, 1), isl_dim_out, last, 0);
    }
    time = isl_map_insert_dims(time, isl_dim_out, place, 1);
    isl_map *before = isl_map_order_lt(isl_map_copy(time), isl_dim_in, l, isl_dim_in, 0);
    isl_map *after = isl_map_order_gt(isl_map_copy(time), isl_dim_in, l, isl_dim_in, 0);
    time = isl_map_fix_si(isl_map_equate(time, isl_dim_in, l, isl_dim_in, 0), isl_dim_out, place, 0);
    time = isl_map_union(time, isl_map_fix_si(before, isl_dim_out, place, -1));
    return isl_map_union(time, isl_map_fix_si(after, isl_dim_out, place, 1));
}

static isl_union_map *times_of_update(const planner *p)
{
    isl_union_map *times = isl_union_map_empty_ctx(p->scop->isl);
    for (const c_unit_of_work *unit = p->order.units; unit < p->order.units + p->order.count; unit++) {
        isl_set *runs = in_row(p, unit->first, isl_set_copy(p->scop->statements[unit->first].domain));
        runs = isl_map_domain(c_from_unit(&p->order, unit, isl_map_from_domain(runs)));
        times = isl_union_map_add_map(times, isl_map_intersect_domain(split_time(p, unit), runs));
    }
    return times;
}

static const bool *find_sure_stores(const planner *p)
{
    const scop *s = p->scop;
    bool *always = ARENA_NEW(s->arena, bool, s->statement_count);
    for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++)
        if (p->request->has[x->statement] && x->writes && !x->is_certain && s->statements[x->statement].term)
            always[x->statement] = c_is_surely_read(s, x);
    return always;
}

static bool plan(planner *p)
{
    const scop *s = p->scop;
    if (!c_partial_order_of(p->request->order, p->request->has, &p->order) ||
        !c_owners_of(p->request, &p->order, 1, &p->owners) ||
        affine_equal(p->owners.of_statement[p->request->largest - s->statements], &p->step) || !find_pivot_reads(p) ||
        !find_versions(p) || !find_ranges(p))
        return false;

    p->blocks->is_private = p->owners.is_private;
    p->blocks->reads_pivot = p->reads_pivot;
    p->blocks->always_stores = find_sure_stores(p);
    p->order.dependences = c_conflicts(&p->order, true);
    isl_union_map *update = times_of_update(p), *saves = times_of_saves(p);
    isl_set *steps = isl_set_params(in_step(p, isl_set_copy(p->request->largest->loops[0]->domain)));
    isl_set *between = isl_set_from_basic_set(isl_set_simple_hull(steps));
    p->blocks->update = c_code_in_order(&p->order, update, isl_set_copy(between));
    p->blocks->saves = c_code_in_order(&p->order, saves, between);
    return true;
}

const c_pivot_blocks *c_pivot_blocks_of(const c_tile_request *request)
{
    const scop *s = request->order->scop;
    if (request->largest->depth < 3)
        return NULL;
    planner p = {request, s, .blocks = ARENA_NEW(s->arena, c_pivot_blocks, 1),
                 .reads_pivot = ARENA_NEW(s->arena, bool, s->access_count), .step = affine_of_loop(0)};
    const bool planned = plan(&p);
    c_partial_order_release(&p.order);
    return planned ? p.blocks : NULL;
}
