#include "tiler/stream.h"

#include "loopnest/counting/count.h"

#include <math.h>
#include <string.h>

int nest_arrays(const nest *n, const array **arrays, int *place)
{
    int count = 0;
    for (int r = 0; r < n->reference_count; r++) {
        arrays[count] = n->references[r].value->array;
        for (place[r] = 0; arrays[place[r]] != arrays[count];)
            place[r]++;
        count += place[r] == count;
    }
    return count;
}

static bool same_subscripts(const reference *r, const reference *s, bool offsets_too)
{
    for (int axis = 0; axis < r->value->array->rank; axis++) {
        const affine *f = &r->subscripts[axis], *g = &s->subscripts[axis];
        if (memcmp(f->coefficient, g->coefficient, sizeof f->coefficient) != 0 ||
            (offsets_too && f->constant != g->constant))
            return false;
    }
    return true;
}

static double upper_count(tally t)
{
    double rounded = (double)t.high;
    return t.high == INT64_MAX ? HUGE_VAL : (long double)rounded < t.high ? nextafter(rounded, HUGE_VAL) : rounded;
}

static stream *new_stream(stream_list *list, int of)
{
    stream *s = &list->streams[list->count++];
    *s = (stream){.array = of, .element_bytes = dtype_bytes(list->arrays[of].array->type)};
    return s;
}

static void add_reference(arena *a, stream_list *list, stream *s, int r)
{
    const reference *all = list->nest->references;
    for (int k = 0; k < s->reference_count; k++)
        if (same_subscripts(&all[s->references[k]], &all[r], true))
            return;
    *ARENA_PUSH(a, s->references, s->reference_count) = r;
    list->point_bytes += s->element_bytes;
}

static void add_reads(arena *a, stream_list *list, int of, const int *reads, int read_count)
{
    const nest *n = list->nest;
    int first = list->count;
    for (int k = 0; k < read_count; k++) {
        int s = first;
        while (s < list->count &&
               !same_subscripts(&n->references[list->streams[s].references[0]], &n->references[reads[k]], false))
            s++;
        add_reference(a, list, s < list->count ? &list->streams[s] : new_stream(list, of), reads[k]);
    }
    list->arrays[of].read_streams = list->count - first;
    if (list->count - first > 1 && list->points > 0)
        list->arrays[of].elements = upper_count(count_joint_footprint(n, reads, read_count));
}

/* Whether the reads that differ from the written reference only in their offsets reach most written elements, as the
 * neighbours of a stencil that is updated in place do. */
static bool neighbours_reach_centre(const nest *n)
{
    const reference *centre = &n->references[0];
    int both[NEST_MAX_REFERENCES] = {0}, count = 1;
    for (int r = 1; r < n->reference_count; r++)
        if (n->references[r].value->array == centre->value->array &&
            same_subscripts(centre, &n->references[r], false) && !same_subscripts(centre, &n->references[r], true))
            both[count++] = r;
    if (count == 1)
        return false;

    const long double missed =
        count_joint_footprint(n, both, count).at_least - count_joint_footprint(n, both + 1, count - 1).at_least;
    return 2 * missed < count_footprint(n, 0).at_least;
}

const stream_list *streams_of(arena *a, const nest *n)
{
    const array *arrays[NEST_MAX_REFERENCES] = {0};
    int place[NEST_MAX_REFERENCES] = {0}, reads[NEST_MAX_REFERENCES];
    stream_list *list = ARENA_NEW(a, stream_list, 1);
    *list = (stream_list){.nest = n, .array_count = nest_arrays(n, arrays, place)};
    list->streams = ARENA_NEW(a, stream, n->reference_count);
    list->arrays = ARENA_NEW(a, streamed_array, list->array_count);
    list->points = nest_box_points(n) ? upper_count(count_iterations(n)) : 0;

    /* The old value of the written element comes through the output's buffer, unless its neighbours' has it anyway. */
    const bool with_neighbours = list->points > 0 && neighbours_reach_centre(n);
    bool output_is_read = n->accumulates && !with_neighbours;
    for (int of = 0; of < list->array_count; of++) {
        list->arrays[of].array = arrays[of];
        if (of == 0)
            add_reference(a, list, new_stream(list, of), 0);

        int read_count = 0;
        for (int r = 1; r < n->reference_count; r++)
            if (place[r] == 0 && of == 0 && !with_neighbours &&
                same_subscripts(&n->references[0], &n->references[r], true))
                output_is_read = true;
            else if (place[r] == of)
                reads[read_count++] = r;
        if (of == 0 && with_neighbours && n->accumulates)
            reads[read_count++] = 0;
        add_reads(a, list, of, reads, read_count);
    }
    for (int s = 0; s < list->count && list->points > 0; s++) {
        tally reached = count_joint_footprint(n, list->streams[s].references, list->streams[s].reference_count);
        list->streams[s].elements = upper_count(reached);
        if (s == 0)
            list->written = reached.low;
    }

    if (!output_is_read)
        list->unloaded = list->written;
    else if (list->arrays[0].read_streams > 0 && list->points > 0)
        list->old_elements = upper_count(count_array_footprint(n, arrays[0]));
    return list;
}
