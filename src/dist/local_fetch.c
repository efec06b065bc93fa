/* Local values, and the exchanges that fill them. */
#include "dist/localizer.h"

#include "dist/entries.h"
#include "exec/plan/window_layout.h"
#include "loopnest/draft.h"
#include "loopnest/support.h"

spread local_home_of(const localizer *z, const value *whole)
{
    return (spread){.array = whole->array, .layout = &z->mapping->homes[whole->id]};
}

/* A box reaches the array's edge wherever a subscript leaves the array, so the padding carries over. */
held local_new(localizer *z, const spread *where)
{
    const array *whole = where->array;
    span *box = ARENA_NEW(z->arena, span, whole->rank);
    spread_box(where, z->rank, box);
    return (held){builder_new_value(&z->builder, entries_box_array(z->arena, whole, box)), box};
}

held local_nonzeros(localizer *z, held dense)
{
    array *listed = ARENA_COPY(z->arena, dense.value->array, 1);
    array_make_sparse(listed, (double)array_elements(listed));
    const held made = {builder_new_value(&z->builder, listed), dense.box};
    builder_add(&z->builder, statement_of_nest(draft_whole_copy(z->arena, made.value, dense.value, NOWHERE)));
    return made;
}

void local_define(localizer *z, const value *whole, held home)
{
    z->values[whole->id] = (local_state){home, z->builder.depth, NULL};
}

call *local_add_exchange(localizer *z, const exchange_step *step, const value *result)
{
    static const int64_t none = 0;
    static const array nothing = {.name = "nothing", .rank = 1, .shape = &none};
    result = result ? result : builder_new_value(&z->builder, &nothing);
    call *c = ARENA_NEW(z->arena, call, 1);
    *c = (call){.kind = CALL_EXCHANGE, .name = result->array->name, .exchange = step};
    ARENA_PUSH(z->arena, c->results, c->result_count)->value = result;
    builder_add(&z->builder, statement_of_call(c));
    return c;
}

void local_add_transfer(localizer *z, transfer *t, const value *result, const value *base, const value *source)
{
    t->has_target = result != NULL;
    t->step.updates = base != NULL;
    t->has_source = source != NULL;
    call *c = local_add_exchange(z, &t->step, result);
    if (base)
        ARENA_PUSH(z->arena, c->arguments, c->argument_count)->value = base;
    if (source)
        ARENA_PUSH(z->arena, c->arguments, c->argument_count)->value = source;
    for (int k = t->window ? window_first_index(t->window) : 0; t->window && k < t->window->argument_count; k++)
        ARENA_PUSH(z->arena, c->arguments, c->argument_count)->value =
            z->values[t->window->arguments[k].value->id].home.value;
    *ARENA_PUSH(z->arena, z->made->transfers, z->made->transfer_count) = (listed_transfer){z->time, t};
}

static bool serves(int rank, const span *held_box, const span *wanted, bool exact)
{
    return exact ? box_equal(rank, held_box, wanted) : box_contains(rank, held_box, wanted);
}

/* On every rank, since all must skip the exchange or none. */
static bool copy_serves(const localizer *z, const spread *copy, const spread *wanted, bool exact)
{
    const int axes = wanted->array->rank;
    span have[ARRAY_MAX_RANK], need[ARRAY_MAX_RANK];
    for (int rank = 0; rank < z->post->comm->size; rank++) {
        spread_box(copy, rank, have);
        spread_box(wanted, rank, need);
        if (!box_equal(axes, have, need) && !serves(axes, have, need, exact))
            return false;
    }
    return true;
}

static held fetch_anew(localizer *z, const value *whole, const spread *where, bool exact)
{
    const held home = z->values[whole->id].home;
    span box[ARRAY_MAX_RANK];
    spread_box(where, z->rank, box);
    transfer *t = transfer_make(z->arena, &(transfer){.post = z->post, .from = local_home_of(z, whole), .to = *where});
    const bool in_place = serves(whole->array->rank, home.box, box, exact);
    const held copy = in_place ? home : local_new(z, where);
    if (!in_place || t->sends)
        local_add_transfer(z, t, in_place ? NULL : copy.value, NULL, home.value);
    return copy;
}

held local_fetch(localizer *z, const value *whole, const spread *where, bool exact, bool keep)
{
    local_state *state = &z->values[whole->id];
    if (where->layout && division_equal(where->layout, &z->mapping->homes[whole->id]))
        return state->home;
    if (!keep || !z->mapping->request.keeps_copies)
        return fetch_anew(z, whole, where, exact);
    for (const kept_copy *k = state->copies; k; k = k->earlier)
        if ((!exact || k->exact) && copy_serves(z, &k->where, where, exact))
            return k->held;
    const int depth = z->builder.depth;
    z->builder.depth = state->depth;
    const kept_copy copy = {*where, exact, fetch_anew(z, whole, where, exact), state->copies};
    z->builder.depth = depth;
    state->copies = ARENA_COPY(z->arena, &copy, 1);
    return copy.held;
}
