/* Local values, and the exchanges that fill them. */
#include "dist/localizer.h"

#include "base/integer.h"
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
    z->values[whole->id] = (local_state){.home = home, .depth = z->builder.depth};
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
    *ARENA_PUSH(z->arena, z->made->transfers, z->made->transfer_count) = (listed_transfer){z->time, t, 1};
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

/* A copy of as much of a field's own box as any rank wants. It has no value if that is nothing. */
static held wanted_part(localizer *z, held field, const span *own, const spread *where)
{
    const int axes = where->array->rank;
    span *part = ARENA_NEW(z->arena, span, axes), wanted[ARRAY_MAX_RANK], piece[ARRAY_MAX_RANK];
    for (int rank = 0; rank < z->post->comm->size; rank++) {
        const bool is_wanted = spread_box(where, rank, wanted) && box_intersect(axes, own, wanted, piece);
        for (int axis = 0; is_wanted && axis < axes; axis++) {
            const span so_far = part[axis].count ? part[axis] : piece[axis];
            const int64_t first = min64(so_far.first, piece[axis].first);
            part[axis] = (span){first, 1, max64(span_last(so_far), span_last(piece[axis])) + 1 - first};
        }
    }
    if (!box_volume(axes, part))
        return (held){0};

    const held copy = {builder_new_value(&z->builder, entries_box_array(z->arena, where->array, part)), part};
    nest *n = draft_over_array(z->arena, copy.value);
    affine *subscripts = draft_lone_subscripts(z->arena, all_loops(n));
    for (int axis = 0; axis < axes; axis++)
        subscripts[axis].constant = part[axis].first - field.box[axis].first;
    n->name = where->array->name;
    n->body = draft_read(z->arena, n, field.value, subscripts);
    builder_add(&z->builder, statement_of_nest(n));
    return copy;
}

/* Messages leave from a copy, which a nest makes, so that a time tile can hold all that touches the field. */
static held fetch_from_field(localizer *z, const value *whole, const spread *where, bool exact)
{
    const local_state *state = &z->values[whole->id];
    const int axes = whole->array->rank;
    const spread owned = {.array = whole->array, .layout = state->owner};
    span own[ARRAY_MAX_RANK], box[ARRAY_MAX_RANK];
    spread_box(&owned, z->rank, own);
    spread_box(where, z->rank, box);
    transfer *t = transfer_make(z->arena, &(transfer){.post = z->post, .from = owned, .to = *where});
    const bool is_read_in_place = !exact && box_contains(axes, own, box);
    if (is_read_in_place && !t->sends)
        return state->home;

    const held part = wanted_part(z, state->home, own, where);
    const bool is_complete = is_read_in_place || (part.value && box_equal(axes, part.box, box));
    const held copy = is_complete ? part : local_new(z, where);
    t->stored_source = part.box;
    if (!is_complete || t->sends)
        local_add_transfer(z, t, is_complete ? NULL : copy.value, NULL, part.value);
    return copy;
}

static held fetch_anew(localizer *z, const value *whole, const spread *where, bool exact)
{
    if (z->values[whole->id].owner)
        return fetch_from_field(z, whole, where, exact);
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
    if (where->layout && !where->halo && !state->owner && division_equal(where->layout, &z->mapping->homes[whole->id]))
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
