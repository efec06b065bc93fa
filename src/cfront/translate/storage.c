#include "cfront/translate/statement_nest.h"

#include "loopnest/counting/region.h"

static const storage *storage_for(storage_table *table, const c_variable *v, const scratch *own, bool is_apart)
{
    arena *a = table->scop->arena;
    for (int k = 0; k < table->count; k++)
        if (table->items[k]->variable == v && table->items[k]->scratch == own && table->items[k]->is_apart == is_apart)
            return table->items[k];
    storage *made = ARENA_NEW(a, storage, 1);
    int64_t *shape = ARENA_NEW(a, int64_t, C_MAX_DEPTH + C_MAX_RANK);
    *made = (storage){.variable = v, .scratch = own, .is_flat = table->for_running && v->is_ragged && !own};
    made->array =
        (array){.name = own ? own->name : v->name, .shape = shape, .type = scop_dtype(v), .padded = v->is_padded};
    made->is_apart = is_apart;
    if (is_apart)
        made->array.name = c_fresh_name(table->scop, arena_format(a, "%s_apart", v->name));
    if (table->for_running && v->symbol->type.kind == C_TYPE_INTEGER &&
        !scop_has_kernel_integers(table->scop, &v->symbol->type))
        made->array.type = DTYPE_F64;
    if (own)
        made->expanded =
            table->for_running ? own->expandable & ~table->sequential[own->web] & -LOOP_BIT(table->level) : own->reused;
    FOR_EACH_LOOP (l, made->expanded)
        shape[made->array.rank++] = interval_length(own->ranges[l]);
    for (int axis = 0; axis < (made->is_flat ? 1 : v->rank); axis++)
        shape[made->array.rank++] = made->is_flat ? v->extents[0] : v->shape[axis];
    made->value.array = &made->array;
    *ARENA_PUSH(a, table->items, table->count) = made;
    return made;
}

const storage *c_storage_of_variable(storage_table *table, const c_variable *v)
{
    return storage_for(table, v, NULL, false);
}

const storage *c_storage_of(storage_table *table, const item_order *o, const c_access *x)
{
    const scratch *own = o->scratch_of[x - table->scop->accesses];
    const bool moves = own && (!table->for_running || (own->can_move && own->depth > table->level));
    return storage_for(table, x->variable, moves ? own : NULL, !moves && x->is_apart && table->replaces_loops);
}

storage *c_storage_for_indirect(storage_table *table, const c_variable *v)
{
    arena *a = table->scop->arena;
    storage *made = ARENA_COPY(a, c_storage_of_variable(table, v), 1);
    made->is_touched = false;
    made->array.name = arena_format(a, "hbl_indirect%d", table->count);
    made->array.rank = 1;
    made->value.array = &made->array;
    table->has_indirect = true;
    return *ARENA_PUSH(a, table->items, table->count) = made;
}

storage *c_storage_behind(const storage_table *table, const reference *r)
{
    int k = 0;
    while (&table->items[k]->value != r->value)
        k++;
    return table->items[k];
}

reference c_reference(arena *a, const storage *of, const frame *f, const affine *subscripts)
{
    reference r = {&of->value, ARENA_NEW(a, affine, of->array.rank)};
    affine *next = r.subscripts;
    FOR_EACH_LOOP (l, of->expanded) {
        affine counter = affine_of_loop(l);
        counter.constant = -of->scratch->ranges[l].low;
        *next++ = frame_form(f, &counter);
    }
    int64_t stride = 1;
    for (int axis = of->variable->rank - 1; axis >= 0; axis--) {
        const affine own = frame_form(f, &subscripts[axis]);
        affine_add_multiple(of->is_flat ? next : next + axis, of->is_flat ? stride : 1, &own);
        stride *= of->variable->shape[axis];
    }
    return r;
}
