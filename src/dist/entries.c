#include "dist/entries.h"

#include "loopnest/support.h"

#include <string.h>

array *entries_box_array(arena *a, const array *whole, const span *box)
{
    int64_t *shape = ARENA_NEW(a, int64_t, whole->rank);
    for (int axis = 0; axis < whole->rank; axis++)
        shape[axis] = box[axis].count;
    array part = {.name = whole->name,
                  .rank = whole->rank,
                  .shape = shape,
                  .type = whole->type,
                  .padded = whole->padded,
                  .pad = whole->pad,
                  .sparse_axes = whole->sparse_axes};
    part.entries = part.sparse_axes ? array_density(whole) * array_extent_of(&part, part.sparse_axes) : 0;
    return ARENA_COPY(a, &part, 1);
}

void entries_leave_box(coo *t, const span *box)
{
    for (int axis = 0; axis < t->order; axis++)
        for (int64_t e = 0; e < t->count; e++)
            t->index[axis][e] = (int32_t)(box[axis].first + t->index[axis][e] * box[axis].step);
}

static bool is_within(const coo *t, int64_t e, const span *box)
{
    for (int axis = 0; axis < t->order; axis++) {
        const int64_t at = t->index[axis][e];
        if (at < box[axis].first || at > span_last(box[axis]) ||
            (box[axis].step > 1 && (at - box[axis].first) % box[axis].step))
            return false;
    }
    return true;
}

coo entries_within(arena *a, const coo *t, const span *box)
{
    int64_t count = 0;
    for (int64_t e = 0; e < t->count; e++)
        count += is_within(t, e, box);
    coo own = coo_new(a, t->order, NULL, count);
    for (int axis = 0; axis < t->order; axis++)
        own.shape[axis] = box[axis].count;
    for (int64_t e = 0, k = 0; k < count; e++) {
        if (!is_within(t, e, box))
            continue;
        for (int axis = 0; axis < t->order; axis++)
            own.index[axis][k] = (int32_t)((t->index[axis][e] - box[axis].first) / box[axis].step);
        own.values[k++] = t->values[e];
    }
    return own;
}

void entries_store(const array *of, const coo *t, void *data)
{
    if (t->count > SPARSE_MAX_ENTRIES)
        arena_exhausted();
    if (of->sparse_axes)
        sparse_from_coo(data, of, t);
    else
        sparse_coo_to_dense(t, of, data);
}

static coo join(arena *a, const int64_t *shape, int order, const coo *parcels, int parcel_count)
{
    int64_t count = 0;
    for (int k = 0; k < parcel_count; k++)
        count += parcels[k].count;
    coo all = coo_new(a, order, shape, count);
    for (int64_t k = 0, at = 0; k < parcel_count; at += parcels[k++].count) {
        for (int axis = 0; axis < order; axis++)
            memcpy(all.index[axis] + at, parcels[k].index[axis], (size_t)parcels[k].count * sizeof **all.index);
        memcpy(all.values + at, parcels[k].values, (size_t)parcels[k].count * sizeof *all.values);
    }
    return all;
}

coo entries_joined(arena *a, const coo *t, const coo *u)
{
    return join(a, t->shape, t->order, (const coo[]){*t, *u}, 2);
}

void entries_pile_add(entry_pile *p, coo t)
{
    *ARENA_PUSH(p->arena, p->parcels, p->count) = t;
}

static int list_messages(const coo *t, int peer, message *messages)
{
    if (!t || !t->count)
        return 0;
    for (int axis = 0; axis < t->order; axis++)
        messages[axis] = (message){peer, t->index[axis], t->count * (int64_t)sizeof **t->index};
    messages[t->order] = (message){peer, t->values, t->count * (int64_t)sizeof *t->values};
    return t->order + 1;
}

void entries_trade(comm *c, entry_pile *p, const coo *sent, int to, int from)
{
    int64_t leaving = sent ? sent->count : 0, coming = 0;
    comm_exchange(c, sent != NULL, &(message){to, &leaving, sizeof leaving}, from >= 0,
                  &(message){from, &coming, sizeof coming});
    const coo received = coo_new(p->arena, p->array->rank, NULL, coming);
    message sends[ARRAY_MAX_RANK + 1], receives[ARRAY_MAX_RANK + 1];
    comm_exchange(c, list_messages(sent, to, sends), sends, list_messages(&received, from, receives), receives);
    entries_pile_add(p, received);
}

void entries_pile_store(const entry_pile *p, const span *box, sparse_data *target, int threads)
{
    const array *of = entries_box_array(p->arena, p->array, box);
    coo all = join(p->arena, of->shape, of->rank, p->parcels, p->count);
    coo_canonicalize(&all, threads);
    entries_store(of, &all, target);
}
