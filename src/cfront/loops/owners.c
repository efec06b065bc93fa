#include "cfront/loops/owners.h"

#include "cfront/scop/index.h"

#include <isl/id.h>

static bool are_same(const c_owners *owners, const affine *one, const affine *other)
{
    return one && other && affine_equal(one, other) && (owners->rank == 1 || affine_equal(one + 1, other + 1));
}

/* A vector's elements go with the diagonal. */
static const affine *owner_of_element(const c_owners *owners, const c_access *x)
{
    const affine twice[] = {x->subscripts[0], x->subscripts[0]};
    return x->variable->rank == 1 ? ARENA_COPY(owners->order->scop->arena, &twice[0], 2) : x->subscripts;
}

static const scratch *scratch_behind(const c_owners *owners, const c_access *x)
{
    return owners->order->scratch_of[x - owners->order->scop->accesses];
}

bool c_is_own(const c_owners *owners, const c_access *x)
{
    const affine *owner =
        x->variable->rank ? owner_of_element(owners, x) : owners->of_web[scratch_behind(owners, x)->web];
    return are_same(owners, owner, owners->of_statement[x->statement]);
}

static bool is_fixed_in_web(const c_owners *owners, const affine *owner, const scratch *own)
{
    const loop_set inner = LOOP_BIT(C_MAX_DEPTH) - LOOP_BIT(own->depth);
    return !((affine_loops(owner) | affine_loops(owner + owners->rank - 1)) & inner);
}

/* A scalar takes the owner of a statement that uses it, and gives that to those which set it. */
static bool spread_owner(c_owners *owners, const c_access *x)
{
    const scratch *own = scratch_behind(owners, x);
    const affine **web = &owners->of_web[own->web], **statement = &owners->of_statement[x->statement];
    if (!*web && owners->rank == 1 && own->depth == 1) {
        const affine outermost = affine_of_loop(0);
        *web = ARENA_COPY(owners->order->scop->arena, &outermost, 1);
    } else if (!*web && *statement && is_fixed_in_web(owners, *statement, own)) {
        *web = *statement;
    } else if (*web && !*statement && x->writes) {
        *statement = *web;
    } else {
        return false;
    }
    return true;
}

static bool take_writes(const c_tile_request *request, c_owners *owners)
{
    const scop *s = request->order->scop;
    for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++) {
        if (!request->has[x->statement] || !x->writes)
            continue;
        if (x->variable->rank > 2)
            return false;
        if (x->variable->rank)
            owners->of_statement[x->statement] = owner_of_element(owners, x);
        else
            owners->is_private[x->variable->symbol->number] = true;
    }

    /* Each thread gets its own scalars, so none of their values may come from other statements, or go to any. */
    for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++) {
        if (!request->has[x->statement] || !owners->is_private[x->variable->symbol->number])
            continue;
        const scratch *own = scratch_behind(owners, x);
        if (!own || own->is_copied_back || x->variable->symbol->type.rank ||
            (x->variable->symbol->owner && !x->variable->is_inner))
            return false;
        for (const c_access *y = s->accesses; y < s->accesses + s->access_count; y++)
            if (scratch_behind(owners, y) == own && !request->has[y->statement])
                return false;
    }
    return true;
}

bool c_owners_of(const c_tile_request *request, const c_partial_order *units, int rank, c_owners *owners)
{
    const scop *s = request->order->scop;
    *owners = (c_owners){request->order, rank, ARENA_NEW(s->arena, const affine *, s->statement_count),
                         ARENA_NEW(s->arena, const affine *, s->access_count),
                         ARENA_NEW(s->arena, bool, s->function->symbol_count)};
    if (!take_writes(request, owners))
        return false;
    for (bool has_spread = true; has_spread;) {
        has_spread = false;
        for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++)
            if (request->has[x->statement] && owners->is_private[x->variable->symbol->number])
                has_spread |= spread_owner(owners, x);
    }

    for (const c_unit_of_work *unit = units->units; unit < units->units + units->count; unit++)
        FOR_EACH_OF_UNIT (x, s, unit)
            if (!are_same(owners, owners->of_statement[unit->first], owners->of_statement[x->statement]) ||
                (x->writes && !c_is_own(owners, x)))
                return false;
    return true;
}

isl_map *c_owner_map(const c_owners *owners, int statement)
{
    const scop *s = owners->order->scop;
    const c_statement *st = &s->statements[statement];
    isl_map *map = isl_map_from_domain(isl_set_copy(st->domain));
    for (int axis = 0; axis < owners->rank; axis++)
        map = isl_map_flat_range_product(
            map, isl_map_from_aff(c_form_to_isl(s, st->depth, &owners->of_statement[statement][axis])));
    return map;
}

isl_set *c_within_slab(const scop *s, isl_set *points, const affine *form, const char *name, int64_t side)
{
    isl_pw_aff *value = isl_pw_aff_from_aff(c_form_to_isl(s, isl_set_dim(points, isl_dim_set), form));
    isl_pw_aff *start =
        isl_pw_aff_param_on_domain_id(isl_set_universe(isl_set_get_space(points)), isl_id_alloc(s->isl, name, NULL));
    start = isl_pw_aff_scale_val(start, isl_val_int_from_si(s->isl, side));
    points = isl_set_intersect(points, isl_pw_aff_ge_set(isl_pw_aff_copy(value), isl_pw_aff_copy(start)));
    start = isl_pw_aff_add_constant_val(start, isl_val_int_from_si(s->isl, side));
    return isl_set_intersect(points, isl_pw_aff_lt_set(value, start));
}

bool c_ends_of(isl_set *values, isl_pw_aff **first, isl_pw_aff **last)
{
    values = isl_set_coalesce(values);
    *first = isl_set_dim_min(isl_set_copy(values), 0);
    *last = isl_set_dim_max(isl_set_copy(values), 0);
    isl_set *above = isl_set_apply(isl_set_copy(values), isl_map_lex_le(isl_set_get_space(values)));
    isl_set *below = isl_set_apply(isl_set_copy(values), isl_map_lex_ge(isl_set_get_space(values)));
    return c_is_empty(isl_set_subtract(isl_set_intersect(above, below), values));
}

bool c_is_empty(isl_set *set)
{
    const bool is = isl_set_is_empty(set) == isl_bool_true;
    isl_set_free(set);
    return is;
}

bool c_has_no_pairs(isl_map *map)
{
    return c_is_empty(isl_map_wrap(map));
}

isl_map *c_meetings(const scop *s, const c_access *x, const c_access *y)
{
    isl_map *meets = isl_map_apply_range(isl_map_copy(x->map), isl_map_reverse(isl_map_copy(y->map)));
    return isl_map_intersect(meets, isl_map_lex_lt_map(c_time_of(s, x), c_time_of(s, y)));
}

bool c_is_surely_read(const scop *s, const c_access *x)
{
    const c_statement *st = &s->statements[x->statement];
    for (const c_access *y = s->accesses + st->first_access; y < s->accesses + st->first_access + st->access_count; y++)
        if (y->variable == x->variable && !y->writes && !y->data_tests &&
            isl_map_is_subset(x->map, y->map) == isl_bool_true && isl_map_is_subset(y->map, x->map) == isl_bool_true) {
            isl_set *runs = isl_map_domain(isl_map_copy(y->map));
            isl_set *all = isl_set_intersect_params(isl_set_copy(st->domain), c_valid_sizes(s));
            return c_is_empty(isl_set_subtract(all, runs));
        }
    return false;
}
