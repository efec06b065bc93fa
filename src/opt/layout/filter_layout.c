#include "opt/layout/filter_layout.h"

#include "loopnest/support.h"
#include "opt/layout/relay.h"

enum { MAX_GROUP_BYTES = 32 }; /* a wider group fills any vector by itself */

/* The loop that subscripts an axis alone and runs through all of it, counting from the last axis; else -1. */
static int loop_from_end(const nest *n, const reference *r, int back)
{
    const int axis = r->value->array->rank - 1 - back;
    const int l = axis >= 0 ? affine_lone_loop(&r->subscripts[axis]) : -1;
    return l >= 0 && n->loops[l].extent == r->value->array->shape[axis] ? l : -1;
}

static int axis_of_loop(const reference *r, int l)
{
    for (int axis = 0; axis < r->value->array->rank; axis++)
        if (affine_lone_loop(&r->subscripts[axis]) == l)
            return axis;
    return -1;
}

/* The reference that is such a filter, or 0. */
static int misplaced_filter(const nest *n)
{
    const reference *left = &n->references[0];
    const int groups = loop_from_end(n, left, 1), channel = loop_from_end(n, left, 0);
    if (n->reduce != REDUCE_SUM || n->reference_count != 3 || n->constraint_count || nest_is_sparse(n) || groups < 0 ||
        channel < 0 || n->loops[groups].extent < 2)
        return 0;
    const int64_t width = n->loops[channel].extent;
    if (width < 2 || (width & (width - 1)) || width * dtype_bytes(left->value->array->type) > MAX_GROUP_BYTES)
        return 0;

    for (int r = 1; r <= 2; r++) {
        const reference *filter = &n->references[r], *data = &n->references[3 - r];
        const array *of = filter->value->array;
        const int summed = loop_from_end(n, data, 0);
        const bool spreads = loop_from_end(n, data, 1) == groups && summed >= 0 && n->loops[summed].extent == width &&
                             !(reference_loops(data) & LOOP_BIT(channel));
        const bool is_in_order = loop_from_end(n, filter, 1) == groups && loop_from_end(n, filter, 0) == channel;
        if (spreads && !is_in_order && relay_is_possible(n, r) && axis_of_loop(filter, groups) >= 0 &&
            axis_of_loop(filter, channel) >= 0 && array_elements(of) <= nest_box_points(n) / RELAY_MIN_USES)
            return r;
    }
    return 0;
}

static nest *rewrite(builder *b, nest *n, void *changed)
{
    const int filter = misplaced_filter(n);
    if (!filter)
        return n;
    *(bool *)changed = true;
    const int last[] = {loop_from_end(n, n->references, 1), loop_from_end(n, n->references, 0)};
    return relay_operand(b, n, filter, 0, 2, last, "grouped");
}

const program *filter_layout_apply(arena *a, const program *p)
{
    builder b = builder_start(a, p);
    bool changed = false;
    builder_add_rewritten(&b, p->body, rewrite, &changed);
    return changed ? b.program : p;
}
