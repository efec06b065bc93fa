/* Windows that need not be copied, since they are read or made where they lie in their array. */
#include "exec/plan/planner.h"

#include "base/integer.h"
#include "exec/buffer.h"
#include "exec/plan/window_layout.h"
#include "loopnest/def_use.h"
#include "machine/gpu.h"

/* A device's kernels load vectors from all but the smallest arrays; see codegen/device/lower.h. */
static bool stays_aligned(const call *c, const array *part)
{
    const affine start = window_offset(c);
    bool is_aligned = start.constant % GPU_VECTOR_BYTES == 0;
    for (int k = 0; k < NEST_MAX_LOOPS; k++)
        is_aligned &= start.coefficient[k] % GPU_VECTOR_BYTES == 0;
    return is_aligned || buffer_bytes(part) < BUFFER_ALIGNMENT;
}

static bool can_be_view(const planner *p, const call *c)
{
    const array *whole = c->arguments[0].value->array;
    const array *part = (c->kind == CALL_READ_WINDOW ? c->results[0] : c->arguments[1]).value->array;
    nest passes = {0};
    for (int k = window_first_index(c); k < c->argument_count; k++) {
        const event *test = &p->timeline.events[p->timeline.made_at[c->arguments[k].value->id]];
        passes.loops[passes.loop_count++].extent = max64(test->statement.repetition->passes, 1);
    }
    for (int axis = 0; whole->padded && axis < whole->rank; axis++) {
        const interval corner = affine_range(&c->corner[axis], &passes);
        if (corner.low < 0 || corner.high + part->shape[axis] > whole->shape[axis])
            return false;
    }
    return !p->machine->gpu || stays_aligned(c, part);
}

/* Unless that would keep its array from being updated in place. */
bool planner_reads_in_place(const planner *p, int time, const call *c)
{
    if (c->kind != CALL_READ_WINDOW || c->results[0].value->array->sparse_axes || !window_is_stretch(c) ||
        !can_be_view(p, c))
        return false;
    int array_use = p->values[c->arguments[0].value->id].last_use;
    return array_use < time || array_use > p->values[c->results[0].value->id].last_use;
}

/* The array must be one that its block carries and does nothing else with. It then has one buffer throughout, and
 * nothing sees that the part is written early. */
bool planner_writes_in_place(const planner *p, int time, const call *c)
{
    const event *events = p->timeline.events;
    const int enter = events[time].block;
    if (c->kind != CALL_WRITE_WINDOW || enter < 0 || !window_is_stretch(c) || !can_be_view(p, c))
        return false;
    const int made_at = p->timeline.made_at[c->arguments[1].value->id];
    const repetition *r = events[enter].statement.repetition;
    if (!r->of_slices || made_at < enter || events[made_at].statement.kind != STATEMENT_NEST)
        return false;
    bool is_carried = false;
    for (const carried_value *each = r->carried; each < r->carried + r->carried_count; each++)
        is_carried |= each->inside == c->arguments[0].value && each->next == c->results[0].value;
    if (!is_carried)
        return false;

    arena scratch = {0};
    const def_use uses = def_use_of_block(&scratch, p->program, r, r->body);
    const value_use *written = def_use_find(&uses, c->results[0].value);
    const bool is_private = value_use_is_single(def_use_find(&uses, c->arguments[0].value)) && !written->reader_count &&
                            written->escapes == 1;
    arena_free(&scratch);
    return is_private;
}

void planner_add_write_views(planner *p, int enter)
{
    for (int time = enter + 1; time < p->timeline.events[enter].leave; time++) {
        if (!p->methods[time].is_made_in_place || p->timeline.events[time].block != enter)
            continue;
        /* As a read of the same window. */
        const call *write = p->timeline.events[time].statement.call;
        call *read = ARENA_COPY(p->arena, write, 1);
        read->kind = CALL_READ_WINDOW;
        read->results = &write->arguments[1];
        read->arguments = ARENA_COPY(p->arena, write->arguments + 1, --read->argument_count);
        read->arguments[0] = write->results[0];
        plan_step *step = planner_add_step(p, STEP_VIEW, time, 1 + read->argument_count,
                                           p->values[read->results[0].value->id].buffer);
        step->call = read;
        for (int k = 0; k < read->argument_count; k++)
            step->buffers[1 + k] = p->values[read->arguments[k].value->id].buffer;
    }
}
