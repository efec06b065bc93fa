#include "cfront/loops/pivots.h"
#include "cfront/loops/products.h"
#include "cfront/loops/skewed.h"
#include "cfront/scop/allowance.h"
#include "cfront/scop/index.h"

/* Below this many points a recurrence's arrays fit a cache, and its wavefronts are too short for threads. Blocks of
 * pivots and products gain sooner, by their vectors. */
enum { MIN_POINTS = 1 << 22, MIN_POINTS_FOR_VECTORS = 1 << 20, MIN_USES = 8 };

/* Completes the request, and gives the statements' points; 0 if tiles cannot gain. */
static double survey(c_tile_request *r)
{
    const scop *s = r->order->scop;
    double points = 0, most = 0, elements = 0;
    int depth = 0;
    for (int k = r->order->item->first; k < r->order->item->end; k++) {
        const double own = r->has[k] ? set_size(s->arena, s->statements[k].domain) : 0;
        points += own;
        r->largest = own > most ? &s->statements[k] : r->largest;
        most = own > most ? own : most;
        depth = r->has[k] && s->statements[k].depth > depth ? s->statements[k].depth : depth;
    }

    int rank = 0;
    bool *is_counted = ARENA_NEW(s->arena, bool, s->function->symbol_count);
    for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++) {
        const c_variable *v = x->variable;
        if (r->has[x->statement] && !x->subscripts)
            return 0;
        if (!r->has[x->statement] || is_counted[v->symbol->number])
            continue;
        is_counted[v->symbol->number] = true;
        double own = 1;
        for (int axis = 0; axis < v->rank; axis++)
            own *= (double)v->shape[axis];
        elements += own;
        rank = v->rank > rank ? v->rank : rank;
        r->has_rows |= v->symbol->type.has_row_pointers;
    }
    r->reuses = depth > rank && (r->always || (points >= MIN_POINTS_FOR_VECTORS && points >= MIN_USES * elements));
    return depth >= 2 && points < INT64_C(1) << 50 && (r->reuses || r->has_rows) ? points : 0;
}

/* C for whether every counter stays within C_MAX_NARROW_RANGE. */
static const char *stays_narrow(const c_tile_request *r)
{
    const scop *s = r->order->scop;
    isl_set *valid = c_valid_sizes(s), *narrow = isl_set_copy(valid);
    for (int k = r->order->item->first; k < r->order->item->end; k++) {
        isl_set *inside = isl_set_copy(s->statements[k].domain);
        for (int l = 0; l < s->statements[k].depth; l++) {
            inside = isl_set_lower_bound_si(inside, isl_dim_set, l, -C_MAX_NARROW_RANGE);
            inside = isl_set_upper_bound_si(inside, isl_dim_set, l, C_MAX_NARROW_RANGE);
        }
        isl_set *outside = isl_set_subtract(isl_set_copy(s->statements[k].domain), inside);
        narrow = isl_set_subtract(narrow, isl_set_params(outside));
    }
    const char *condition = c_loop_condition(s, valid, isl_set_coalesce(narrow));
    isl_set_free(valid);
    return condition;
}

typedef enum { PRODUCTS, PIVOTS, SKEWED } tile_kind;

/* If isl gives up, only this kind of tiles is lost. */
static bool try_kind(const c_tile_request *r, tile_kind kind, c_tiles *found)
{
    isl_ctx *isl = r->order->scop->isl;
    c_allowance *allowance = c_allowance_start(isl, C_STEPS_FOR_TILES);
    *found = (c_tiles){.products = kind == PRODUCTS ? c_product_tiles_of(r) : NULL,
                       .pivots = kind == PIVOTS ? c_pivot_blocks_of(r) : NULL,
                       .skewed = kind == SKEWED ? c_skewed_tiles(r) : NULL};
    c_allowance_end(allowance);
    const bool is_sound = isl_ctx_last_error(isl) == isl_error_none;
    isl_ctx_reset_error(isl);
    return is_sound && (found->products || found->pivots || found->skewed);
}

static bool find_tiles(c_tile_request *r, double points, c_tiles *found)
{
    if (r->reuses && ((!r->has_rows && try_kind(r, PRODUCTS, found)) || try_kind(r, PIVOTS, found)))
        return true;
    r->reuses &= r->always || points >= MIN_POINTS;
    return (r->reuses || r->has_rows) && try_kind(r, SKEWED, found);
}

c_tiles *c_tiles_of(const item_order *o, const bool *has, bool always, bool has_lanes)
{
    const scop *s = o->scop;
    c_tile_request request = {o, has, always, has_lanes, .largest = NULL};
    const double points = isl_ctx_last_error(s->isl) == isl_error_none ? survey(&request) : 0;
    if (points == 0 || !request.largest)
        return NULL;

    c_tiles *tiles = ARENA_NEW(s->arena, c_tiles, 1);
    const bool found = find_tiles(&request, points, tiles);
    if (!found || !s->symbols)
        return found ? tiles : NULL;

    const double share = set_size(s->arena, request.largest->domain) / points;
    const double fewest = always ? 0 : share * (tiles->skewed ? MIN_POINTS : MIN_POINTS_FOR_VECTORS);
    tiles->suits =
        arena_format(s->arena, "(%s && %s)", c_has_points(s, request.largest, 0, fewest), stays_narrow(&request));
    return tiles;
}
