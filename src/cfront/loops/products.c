#include "cfront/loops/products.h"

#include "base/integer.h"
#include "cfront/loops/owners.h"
#include "cfront/scop/index.h"
#include "loopnest/counting/region.h"

/* A multiple of every register tile's sides. Larger tiles leave more terms outside their boxes, and smaller ones use
 * each packed operand less often. */
enum { TILE_SIDE = 48, MIN_TILES = 3 };
/* Each has a buffer on the stack. */
enum { MAX_PRODUCTS = 4 };

static const char *const tile_names[] = {"hbl_tile0", "hbl_tile1"};

typedef struct {
    const c_tile_request *request;
    const scop *scop;
    c_partial_order order;
    c_owners owners;
    int64_t side;
    c_product_tiles *tiles;
    isl_set *context; /* the tiles that have runs */
    isl_set **boxes;  /* for each statement, its runs that a kernel takes, or NULL */
} planner;

static isl_set *runs_in_tile(const planner *p, int statement)
{
    isl_set *runs = isl_set_copy(p->scop->statements[statement].domain);
    for (int axis = 0; axis < 2; axis++)
        runs = c_within_slab(p->scop, runs, &p->owners.of_statement[statement][axis], tile_names[axis], p->side);
    return isl_set_intersect_params(runs, c_valid_sizes(p->scop));
}

/* Tiles may go in wavefronts if, along each axis, all dependences lead the same way. */
static bool find_directions(planner *p)
{
    const scop *s = p->scop;
    isl_union_map *owners = isl_union_map_empty_ctx(s->isl);
    for (const c_unit_of_work *unit = p->order.units; unit < p->order.units + p->order.count; unit++) {
        owners = isl_union_map_add_map(owners, c_from_unit(&p->order, unit, c_owner_map(&p->owners, unit->first)));
        FOR_EACH_OF_UNIT (x, s, unit)
            if (p->owners.is_private[x->variable->symbol->number] && !c_is_own(&p->owners, x))
                owners = isl_union_map_free(owners);
    }
    if (!owners)
        return false;
    isl_union_map *pairs = isl_union_map_apply_domain(c_conflicts(&p->order, false), isl_union_map_copy(owners));
    pairs = isl_union_map_intersect_params(isl_union_map_apply_range(pairs, owners), c_valid_sizes(s));
    isl_map *all = isl_union_map_extract_map(pairs, isl_space_alloc(s->isl, 0, 2, 2));
    isl_union_map_free(pairs);

    bool agree = true;
    for (int axis = 0; axis < 2; axis++) {
        p->tiles->descends[axis] =
            !c_has_no_pairs(isl_map_order_gt(isl_map_copy(all), isl_dim_in, axis, isl_dim_out, axis));
        agree = agree && (!p->tiles->descends[axis] ||
                          c_has_no_pairs(isl_map_order_lt(isl_map_copy(all), isl_dim_in, axis, isl_dim_out, axis)));
    }
    isl_map_free(all);
    return agree;
}

/* Each of the owner's subscripts must follow a counter of its own. The third is summed. */
static bool find_counters(const planner *p, int statement, c_product *product)
{
    const c_statement *st = &p->scop->statements[statement];
    loop_set left = LOOP_BIT(C_PRODUCT_LOOPS) - 1;
    for (int axis = 0; axis < 2; axis++) {
        const affine *form = &p->owners.of_statement[statement][axis];
        const loop_set own = affine_loops(form) & (LOOP_BIT(C_MAX_DEPTH) - 1);
        if (__builtin_popcount(own) != 1 || !(own & left) || abs64(form->coefficient[__builtin_ctz(own)]) != 1)
            return false;
        product->counters[axis] = __builtin_ctz(own);
        left &= ~own;
    }
    product->counters[C_PRODUCT_SUM] = __builtin_ctz(left);
    return st->depth == C_PRODUCT_LOOPS;
}

/* Whether nothing else reaches an element between the first and the last term that it gets. */
static bool is_undisturbed(const planner *p, const c_product *product)
{
    const scop *s = p->scop;
    const c_access *write = scop_access(s, product->statement, product->statement->target, true);
    bool is = true;
    for (const c_access *y = s->accesses; is && y < s->accesses + s->access_count; y++) {
        if (!p->request->has[y->statement] || y->variable != write->variable ||
            (y->statement == write->statement && y->accumulates))
            continue;
        isl_map *around = isl_map_apply_range(c_meetings(s, write, y), c_meetings(s, y, write));
        for (int axis = 0; axis < 2; axis++)
            around = isl_map_equate(around, isl_dim_in, product->counters[axis], isl_dim_out, product->counters[axis]);
        is = c_has_no_pairs(isl_map_intersect_params(around, c_valid_sizes(s)));
    }
    return is;
}

/* The tile's runs of the statement whose terms read something that the tile writes. */
static isl_set *waiting_runs(const planner *p, const c_product *product)
{
    const scop *s = p->scop;
    isl_set *waiting = isl_set_empty(isl_set_get_space(product->statement->domain));
    for (const c_product_read *read = product->reads; read < product->reads + product->read_count; read++)
        for (const c_access *y = s->accesses; y < s->accesses + s->access_count; y++) {
            if (!p->request->has[y->statement] || !y->writes || y->variable != read->access->variable)
                continue;
            isl_set *written = isl_set_apply(runs_in_tile(p, y->statement), isl_map_copy(y->map));
            waiting = isl_set_union(waiting, isl_set_apply(written, isl_map_reverse(isl_map_copy(read->access->map))));
        }
    return isl_set_coalesce(waiting);
}

/* Takes the runs. */
static isl_set *values_of(isl_set *runs, int counter)
{
    runs = isl_set_project_out(runs, isl_dim_set, counter + 1, C_PRODUCT_LOOPS - counter - 1);
    return isl_set_project_out(runs, isl_dim_set, 0, counter);
}

/* The runs at those values of the summed counter at which every element of the tile has a term that need not wait. */
static isl_set *box_of(const planner *p, const c_product *product)
{
    const int sum = product->counters[C_PRODUCT_SUM];
    isl_set *runs = runs_in_tile(p, (int)(product->statement - p->scop->statements));
    isl_set *ready = isl_set_subtract(isl_set_copy(runs), waiting_runs(p, product));
    isl_set *lacking = isl_set_subtract(isl_set_eliminate(isl_set_copy(runs), isl_dim_set, sum, 1), ready);
    for (int axis = 0; axis < 2; axis++)
        lacking = isl_set_eliminate(lacking, isl_dim_set, product->counters[axis], 1);
    return isl_set_coalesce(isl_set_subtract(runs, isl_set_coalesce(lacking)));
}

/* A kernel takes the whole rectangle around the tile's elements. Each read misses the rows or the columns, so if
 * neither has gaps, the rectangle reads only what the loops do. */
static bool describe_box(const planner *p, isl_set *box, c_product *product)
{
    isl_set *some = isl_set_coalesce(isl_set_params(isl_set_copy(box)));
    bool is_box = isl_set_is_empty(some) == isl_bool_false;
    for (int part = 0; is_box && part < C_PRODUCT_LOOPS; part++) {
        isl_pw_aff *first, *last;
        is_box = c_ends_of(values_of(isl_set_copy(box), product->counters[part]), &first, &last);
        product->first[part] = c_loop_function(p->scop, some, first);
        product->last[part] = c_loop_function(p->scop, some, last);
    }
    product->has_box = c_loop_condition(p->scop, p->context, some);
    return is_box;
}

static void add_product(planner *p, int statement)
{
    const scop *s = p->scop;
    c_product product = {&s->statements[statement], .number = p->tiles->count, .side = p->side};
    if (!product.statement->term || product.number == MAX_PRODUCTS || !find_counters(p, statement, &product) ||
        !c_product_kernel(p->request->order, &product) || !is_undisturbed(p, &product))
        return;
    for (const c_product_read *read = product.reads; read < product.reads + product.read_count; read++)
        if (p->owners.is_private[read->access->variable->symbol->number])
            return;

    isl_set *box = box_of(p, &product);
    if (describe_box(p, box, &product)) {
        *ARENA_PUSH(s->arena, p->tiles->products, p->tiles->count) = product;
        p->boxes[statement] = isl_set_copy(box);
    }
    isl_set_free(box);
}

static bool find_tiles(planner *p)
{
    const scop *s = p->scop;
    const c_statement *largest = p->request->largest;
    p->side = TILE_SIDE;
    for (int axis = 0; axis < 2; axis++) {
        interval range;
        if (!set_range(largest->domain, &p->owners.of_statement[largest - s->statements][axis], &range) ||
            (!p->request->always && interval_length(range) < TILE_SIDE / 2))
            return false;
        if (p->request->always)
            p->side = max64(min64(p->side, interval_length(range) / MIN_TILES), 2);
    }

    p->context = isl_set_empty(isl_space_params_alloc(s->isl, 0));
    isl_set *owners = isl_set_empty(isl_space_set_alloc(s->isl, 0, 2));
    for (const c_unit_of_work *unit = p->order.units; unit < p->order.units + p->order.count; unit++) {
        p->context = isl_set_union(p->context, isl_set_params(runs_in_tile(p, unit->first)));
        owners = isl_set_union(owners, isl_map_range(c_owner_map(&p->owners, unit->first)));
    }
    p->context = isl_set_coalesce(p->context);
    owners = isl_set_coalesce(isl_set_intersect_params(owners, c_valid_sizes(s)));

    isl_set *some = isl_set_params(isl_set_copy(owners));
    for (int axis = 0; axis < 2; axis++) {
        const char *const format = "HBL_FLOOR(%s, %d)";
        p->tiles->first[axis] = arena_format(
            s->arena, format, c_loop_function(s, some, isl_set_dim_min(isl_set_copy(owners), axis)), (int)p->side);
        p->tiles->last[axis] = arena_format(
            s->arena, format, c_loop_function(s, some, isl_set_dim_max(isl_set_copy(owners), axis)), (int)p->side);
    }
    p->tiles->has_runs = c_loop_condition(s, some, isl_set_copy(p->context));
    isl_set_free(some);
    isl_set_free(owners);
    return true;
}

/* Each element's first run in the box. */
static isl_set *first_runs(const planner *p, const c_product *product)
{
    const int sum = product->counters[C_PRODUCT_SUM];
    isl_set *box = p->boxes[product->statement - p->scop->statements];
    isl_multi_aff *step = isl_multi_aff_identity_on_domain_space(isl_set_get_space(box));
    const int back = product->statement->loops[sum]->step == -1 ? 1 : -1;
    step = isl_multi_aff_set_at(step, sum, isl_aff_add_constant_si(isl_multi_aff_get_at(step, sum), back));
    return isl_set_coalesce(isl_set_subtract(isl_set_copy(box), isl_set_preimage_multi_aff(isl_set_copy(box), step)));
}

static const c_code *code_of_tile(const planner *p, bool has_boxes)
{
    isl_union_map *times = isl_union_map_empty_ctx(p->scop->isl);
    for (const c_unit_of_work *unit = p->order.units; unit < p->order.units + p->order.count; unit++) {
        if (unit->merges && !has_boxes)
            continue;
        isl_set *runs = unit->merges ? first_runs(p, unit->merges) : runs_in_tile(p, unit->first);
        if (has_boxes && !unit->merges && p->boxes[unit->first])
            runs = isl_set_coalesce(isl_set_subtract(runs, isl_set_copy(p->boxes[unit->first])));
        runs = isl_map_domain(c_from_unit(&p->order, unit, isl_map_from_domain(runs)));
        times = isl_union_map_add_map(times, isl_map_intersect_domain(c_time_of_unit(&p->order, unit), runs));
    }
    return c_code_in_order(&p->order, times, isl_set_copy(p->context));
}

static bool plan(planner *p)
{
    const scop *s = p->scop;
    if (!c_partial_order_of(p->request->order, p->request->has, &p->order) ||
        !c_owners_of(p->request, &p->order, 2, &p->owners) || !find_directions(p) || !find_tiles(p))
        return false;
    for (const c_unit_of_work *unit = p->order.units; unit < p->order.units + p->order.count; unit++)
        if (unit->end == unit->first + 1)
            add_product(p, unit->first);
    if (!p->boxes[p->request->largest - s->statements])
        return false;

    for (const c_product *product = p->tiles->products; product < p->tiles->products + p->tiles->count; product++) {
        const int statement = (int)(product->statement - s->statements);
        *ARENA_PUSH(s->arena, p->order.units, p->order.count) = (c_unit_of_work){
            statement, statement + 1, ARENA_NEW(s->arena, bool, s->function->symbol_count), .merges = product};
    }
    p->order.dependences = c_conflicts(&p->order, true);
    p->tiles->is_private = p->owners.is_private;
    p->tiles->rest = code_of_tile(p, true);
    p->tiles->whole = code_of_tile(p, false);
    return true;
}

c_product_tiles *c_product_tiles_of(const c_tile_request *request)
{
    const scop *s = request->order->scop;
    if (!request->largest->term || request->largest->depth != C_PRODUCT_LOOPS)
        return NULL;
    planner p = {request, s, .tiles = ARENA_NEW(s->arena, c_product_tiles, 1),
                 .boxes = ARENA_NEW(s->arena, isl_set *, s->statement_count)};
    const bool planned = plan(&p);
    for (int k = 0; k < s->statement_count; k++)
        isl_set_free(p.boxes[k]);
    isl_set_free(p.context);
    c_partial_order_release(&p.order);
    return planned ? p.tiles : NULL;
}
