/* Reads and writes single elements of a spread array, wherever they lie. */
#include "dist/array/part.h"

#include "dist/array/routing.h"
#include "dist/entries.h"
#include "exec/buffer.h"

/* `in_box` gets the places of a dense array's elements. If every rank has them, each `asks` itself and tells all. */
static routing route(arena *a, const array_part *p, int64_t count, const int64_t *subscripts, bool asks,
                     int64_t **in_box)
{
    comm *c = p->post->comm;
    int *owners = ARENA_NEW(a, int, count);
    int64_t *places = *in_box = ARENA_NEW(a, int64_t, count);
#pragma omp parallel for num_threads(p->post->threads) if (count > ROUTING_THREADED_ITEMS)
    for (int64_t k = 0; k < count; k++) {
        const int owner = layout_owner(p->layout, p->array, subscripts + k * p->array->rank, &places[k]);
        owners[k] = p->layout->ranks ? owner : c->rank;
    }
    return routing_make(a, c, count, p->layout->ranks || asks ? owners : NULL);
}

static int compare_entry(const coo *t, int64_t e, const int64_t *at)
{
    for (int axis = 0; axis < t->order; axis++)
        if (t->index[axis][e] != at[axis])
            return t->index[axis][e] < at[axis] ? -1 : 1;
    return 0;
}

/* The entries are canonical. */
static double look_up(const coo *t, const int64_t *at)
{
    for (int64_t low = 0, high = t->count; low < high;) {
        const int64_t middle = low + (high - low) / 2;
        const int order = compare_entry(t, middle, at);
        if (!order)
            return t->values[middle];
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return 0;
}

void part_read(const array_part *p, int64_t count, const int64_t *subscripts, double *values)
{
    arena scratch = {0};
    const array *of = p->array;
    int64_t *in_box;
    const routing r = route(&scratch, p, count, subscripts, true, &in_box);
    const int width = of->sparse_axes ? of->rank : 1;
    int64_t *asked = ARENA_NEW(&scratch, int64_t, r.received_count * width);
    routing_send(&r, of->sparse_axes ? subscripts : in_box, asked, width * (int64_t)sizeof *asked);

    coo own = {0};
    if (of->sparse_axes && r.received_count) {
        span box[ARRAY_MAX_RANK];
        part_box(p, box);
        own = part_entries(&scratch, p);
        entries_leave_box(&own, box);
    }
    double *answers = ARENA_NEW(&scratch, double, r.received_count);
    for (int64_t k = 0; k < r.received_count; k++)
        answers[k] = of->sparse_axes ? look_up(&own, asked + k * width) : buffer_get(of->type, p->data, asked[k]);
    routing_answer(&r, answers, values);
    arena_free(&scratch);
}

/* Of those with the same coordinates, all but the last become 0, so that the sum is the last. */
static void keep_last(arena *a, coo *t, int threads)
{
    int modes[ARRAY_MAX_RANK];
    for (int axis = 0; axis < t->order; axis++)
        modes[axis] = axis;
    int64_t *sorted = ARENA_NEW(a, int64_t, t->count);
    uint16_t *shared = ARENA_NEW(a, uint16_t, t->count);
    coo_sort(t, modes, t->order, sorted, shared, threads);
    for (int64_t k = 1; k < t->count; k++)
        if (shared[k] == t->order)
            t->values[sorted[k - 1]] = 0;
}

static void write_entries(arena *a, const array_part *p, int64_t count, const int64_t *subscripts, const double *values,
                          bool adds)
{
    coo given = coo_new(a, p->array->rank, p->array->shape, count);
    for (int64_t e = 0; e < count; e++) {
        for (int axis = 0; axis < given.order; axis++)
            given.index[axis][e] = (int32_t)*subscripts++;
        given.values[e] = values[e];
    }
    const coo received = part_route_entries(a, p, &given);
    if (!received.count)
        return;

    const coo before = part_entries(a, p);
    coo all = entries_joined(a, &before, &received);
    if (!adds)
        keep_last(a, &all, p->post->threads);
    coo_canonicalize(&all, p->post->threads);
    part_store_entries(p, &all);
}

static void write_elements(arena *a, const array_part *p, int64_t count, const int64_t *subscripts,
                           const double *values, bool adds)
{
    int64_t *in_box;
    const routing r = route(a, p, count, subscripts, false, &in_box);
    int64_t *places = ARENA_NEW(a, int64_t, r.received_count);
    double *numbers = ARENA_NEW(a, double, r.received_count);
    routing_send(&r, in_box, places, sizeof *places);
    routing_send(&r, values, numbers, sizeof *numbers);

    const dtype type = p->array->type;
    for (int64_t k = 0; k < r.received_count; k++)
        buffer_set(type, p->data, places[k], adds ? buffer_get(type, p->data, places[k]) + numbers[k] : numbers[k]);
}

void part_write(const array_part *p, int64_t count, const int64_t *subscripts, const double *values, bool adds)
{
    arena scratch = {0};
    (p->array->sparse_axes ? write_entries : write_elements)(&scratch, p, count, subscripts, values, adds);
    arena_free(&scratch);
}
