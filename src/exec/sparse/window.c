#include "exec/sparse/window.h"

#include "exec/buffer.h"
#include "exec/sparse/relation.h"

/* Of those on which the window moves, the axis of which it takes the least share. */
static int axis_to_sort(const call *c)
{
    const array *whole = c->arguments[0].value->array, *part = c->results[0].value->array;
    int best = 0;
    for (int axis = 1; axis < whole->rank; axis++)
        if ((double)part->shape[axis] * (double)whole->shape[best] <
            (double)part->shape[best] * (double)whole->shape[axis])
            best = axis;
    return best;
}

static void sort_entries(sparse_window *w, const sparse_data *from, const array *whole, int axis)
{
    if (w->keys == from->index[axis])
        return;
    sparse_window_release(w);
    relations space = {&w->pool, &(loop){NULL, whole->shape[axis]}, 1, INT64_MAX};
    w->order = relation_order(&space, &(relation){from->count, 1, {from->index[axis]}}, 1);
    w->keys = shared_pool_hold(&w->pool, from->index[axis]);
}

static int64_t first_at_least(const sparse_window *w, int64_t count, int64_t key)
{
    int64_t low = 0;
    while (low < count) {
        const int64_t middle = low + (count - low) / 2;
        if (w->keys[row_at(w->order, middle)] < key)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

static bool is_inside(const sparse_data *from, int64_t entry, const array *part, const int64_t *corner)
{
    for (int axis = 0; axis < part->rank; axis++)
        if ((uint64_t)(from->index[axis][entry] - corner[axis]) >= (uint64_t)part->shape[axis])
            return false;
    return true;
}

void sparse_window_read(sparse_window *w, const call *c, void *const *arrays)
{
    const array *part = c->results[0].value->array;
    const sparse_data *from = arrays[1];
    sparse_data *to = arrays[0];
    int64_t corner[ARRAY_MAX_RANK] = {0}, count = 0;
    for (int axis = 0; axis < part->rank; axis++) {
        corner[axis] = c->corner[axis].constant;
        for (int k = 1; k < c->argument_count; k++)
            corner[axis] += c->corner[axis].coefficient[k - 1] *
                            (int64_t)buffer_get(c->arguments[k].value->array->type, arrays[1 + k], 0);
    }
    sparse_clear(to);
    if (!from->count)
        return;
    const int sorted = axis_to_sort(c);
    sort_entries(w, from, c->arguments[0].value->array, sorted);
    const int64_t first = first_at_least(w, from->count, corner[sorted]);
    const int64_t end = first_at_least(w, from->count, corner[sorted] + part->shape[sorted]);
    for (int64_t k = first; k < end; k++)
        count += is_inside(from, row_at(w->order, k), part, corner);
    for (int axis = 0; axis < part->rank; axis++)
        to->index[axis] = shared_new(count * (int64_t)sizeof **to->index);
    to->values = shared_new(count * dtype_bytes(part->type));
    for (int64_t k = first; k < end; k++) {
        const int64_t entry = row_at(w->order, k);
        if (!is_inside(from, entry, part, corner))
            continue;
        for (int axis = 0; axis < part->rank; axis++)
            ((uint32_t *)to->index[axis])[to->count] = (uint32_t)(from->index[axis][entry] - corner[axis]);
        buffer_set(part->type, to->values, to->count++, buffer_get(part->type, from->values, entry));
    }
}

void sparse_window_release(sparse_window *w)
{
    shared_pool_empty(&w->pool);
    *w = (sparse_window){0};
}
