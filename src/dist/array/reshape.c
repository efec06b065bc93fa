/* A reshaped array has its elements in the same row-major order. Each rank walks its box in that order, in stretches
 * that lie on one rank of the other layout, so the two ends of a message agree on its order. */
#include "dist/array/part.h"

#include "base/integer.h"
#include "dist/entries.h"
#include "exec/buffer.h"

#include <string.h>

static int64_t place_in_whole(const array *of, const span *box, int64_t in_box)
{
    int64_t place = 0;
    for (int64_t axis = of->rank - 1, stride = 1; axis >= 0; stride *= of->shape[axis--]) {
        place += (box[axis].first + in_box % box[axis].count) * stride;
        in_box /= box[axis].count;
    }
    return place;
}

/* Adds the length of each stretch to the cursor of its rank in the other array. With a message, it first copies the
 * stretch to the cursor's place in that, or from there. */
static void walk_stretches(const array_part *own, const array_part *other, int64_t *cursors, char *packed, bool packs)
{
    span box[ARRAY_MAX_RANK];
    part_box(own, box);
    const int64_t count = box_volume(own->array->rank, box), item = dtype_bytes(own->array->type);
    for (int64_t done = 0, length; done < count; done += length) {
        const int64_t place = place_in_whole(own->array, box, done);
        const stretch theirs = layout_locate(other->layout, other->array, place, 0);
        length = min64(layout_locate(own->layout, own->array, place, 0).end, theirs.end) - place;

        char *stored = (char *)own->data + done * item;
        if (packed && packs)
            memcpy(packed + cursors[theirs.rank] * item, stored, (size_t)(length * item));
        else if (packed)
            memcpy(stored, packed + cursors[theirs.rank] * item, (size_t)(length * item));
        cursors[theirs.rank] += length;
    }
}

static int64_t *find_starts(arena *a, const array_part *own, const array_part *other)
{
    const int ranks = own->post->comm->size;
    int64_t *starts = ARENA_NEW(a, int64_t, ranks + 1);
    walk_stretches(own, other, starts + 1, NULL, false);
    for (int rank = 0; rank < ranks; rank++)
        starts[rank + 1] += starts[rank];
    return starts;
}

/* The other array's elements then lie in the order of the ranks that they go to or come from. */
static bool is_in_slabs(const array_part *p)
{
    const division slabs = layout_slabs(p->array, p->post->comm->size);
    return division_equal(p->layout, &slabs);
}

static void reshape_elements(arena *a, const array_part *target, array_part source)
{
    comm *c = source.post->comm;
    const division plain = layout_plain(source.array, c->size);
    if (source.layout->cyclic || !source.layout->ranks) {
        const array_part given = source;
        source.layout = &plain;
        source.data = ARENA_NEW(a, char, buffer_bytes(part_array(a, &source)));
        part_move(&given, &plain, source.data);
    }

    const int64_t item = dtype_bytes(source.array->type);
    const int64_t *sent_starts = find_starts(a, &source, target), *received_starts = find_starts(a, target, &source);
    const bool packs = !is_in_slabs(target), unpacks = !is_in_slabs(&source);
    char *sent = packs ? ARENA_NEW(a, char, sent_starts[c->size] * item) : source.data;
    char *received = unpacks ? ARENA_NEW(a, char, received_starts[c->size] * item) : target->data;
    if (packs)
        walk_stretches(&source, target, ARENA_COPY(a, sent_starts, c->size), sent, true);
    comm_all_to_all(c, sent, sent_starts, received, received_starts, item);
    if (unpacks)
        walk_stretches(target, &source, ARENA_COPY(a, received_starts, c->size), received, false);
}

static void reshape_entries(arena *a, const array_part *target, const array_part *source)
{
    span box[ARRAY_MAX_RANK];
    part_box(source, box);
    coo own = part_entries(a, source);
    entries_leave_box(&own, box);

    coo placed = coo_new(a, target->array->rank, target->array->shape, own.count);
    placed.values = own.values;
    for (int64_t e = 0; e < own.count; e++) {
        int64_t place = 0;
        for (int axis = 0; axis < own.order; axis++)
            place = place * source->array->shape[axis] + own.index[axis][e];
        for (int axis = placed.order - 1; axis >= 0; place /= placed.shape[axis--])
            placed.index[axis][e] = (int32_t)(place % placed.shape[axis]);
    }

    coo received = part_route_entries(a, target, &placed);
    coo_canonicalize(&received, target->post->threads);
    part_store_entries(target, &received);
}

void part_reshape(const array_part *target, const array_part *source)
{
    arena scratch = {0};
    if (source->array->sparse_axes)
        reshape_entries(&scratch, target, source);
    else
        reshape_elements(&scratch, target, *source);
    arena_free(&scratch);
}
