#include "dist/array/part.h"

#include "dist/array/routing.h"
#include "dist/entries.h"

bool part_box(const array_part *p, span *box)
{
    return layout_box(p->layout, p->array, p->post->comm->rank, box);
}

array *part_array(arena *a, const array_part *p)
{
    span box[ARRAY_MAX_RANK];
    part_box(p, box);
    return entries_box_array(a, p->array, box);
}

coo part_entries(arena *a, const array_part *p)
{
    const array *own = part_array(a, p);
    return own->sparse_axes ? sparse_to_coo(a, p->data, own, p->post->threads) : sparse_coo_of_dense(a, own, p->data);
}

void part_store_entries(const array_part *p, const coo *t)
{
    arena scratch = {0};
    entries_store(part_array(&scratch, p), t, p->data);
    arena_free(&scratch);
}

void part_move(const array_part *p, const division *layout, void *target)
{
    arena scratch = {0};
    const transfer wanted = {
        .post = p->post, .from = {.array = p->array, .layout = p->layout}, .to = {.array = p->array, .layout = layout}};
    transfer_run(transfer_make(&scratch, &wanted), target, p->data, NULL);
    arena_free(&scratch);
}

void part_gather(const array_part *p, void *whole)
{
    comm *c = p->post->comm;
    if (p->array->sparse_axes || !p->layout->ranks) {
        part_move(p, &(division){0}, whole);
        return;
    }

    arena scratch = {0};
    const division slabs = layout_slabs(p->array, c->size);
    int64_t *starts = ARENA_NEW(&scratch, int64_t, c->size + 1);
    for (int rank = 0; rank < c->size; rank++) {
        span box[ARRAY_MAX_RANK];
        layout_box(&slabs, p->array, rank, box);
        starts[rank + 1] = starts[rank] + box_volume(p->array->rank, box);
    }
    const int item_bytes = dtype_bytes(p->array->type);
    part_move(p, &slabs, (char *)whole + starts[c->rank] * item_bytes);
    comm_all_gather(c, whole, starts, item_bytes);
    arena_free(&scratch);
}

coo part_route_entries(arena *a, const array_part *p, const coo *t)
{
    arena scratch = {0};
    array listed = *p->array;
    listed.sparse_axes = 1; /* so that no place in a box is worked out */
    int *owners = ARENA_NEW(&scratch, int, t->count);
#pragma omp parallel for num_threads(p->post->threads) if (t->count > ROUTING_THREADED_ITEMS)
    for (int64_t e = 0; e < t->count; e++) {
        int64_t at[ARRAY_MAX_RANK], unused;
        for (int axis = 0; axis < t->order; axis++)
            at[axis] = t->index[axis][e];
        owners[e] = layout_owner(p->layout, &listed, at, &unused);
    }

    const routing r = routing_make(&scratch, p->post->comm, t->count, p->layout->ranks ? owners : NULL);
    coo own = coo_new(a, t->order, part_array(&scratch, p)->shape, r.received_count);
    routing_send(&r, t->values, own.values, sizeof *t->values);
    span box[ARRAY_MAX_RANK];
    part_box(p, box);
    for (int axis = 0; axis < t->order; axis++) {
        routing_send(&r, t->index[axis], own.index[axis], sizeof **t->index);
        for (int64_t e = 0; e < own.count; e++)
            own.index[axis][e] = (own.index[axis][e] - (int32_t)box[axis].first) / (int32_t)box[axis].step;
    }
    arena_free(&scratch);
    return own;
}
