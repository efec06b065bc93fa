#include "exec/plan/step_effects.h"

#include "loopnest/counting/region.h"
#include "loopnest/draft.h"
#include "tiler/kernel/kernel_plan.h"

#include <string.h>

element_box element_box_of_array(const array *of)
{
    element_box box = {.elements = array_elements(of)};
    for (int axis = 0; axis < of->rank; axis++)
        box.axes[axis] = (interval){0, of->shape[axis] - 1};
    return box;
}

bool step_mentions(const plan_step *step, int buffer)
{
    for (int b = 0; b < step->buffer_count; b++)
        if (step->buffers[b] == buffer)
            return true;
    return false;
}

static bool has_one_result(const plan_step *step)
{
    return step->kind == STEP_FILL || step->kind == STEP_COPY || step->kind == STEP_CLEAR ||
           step->kind == STEP_SPARSE || plan_step_computes(step);
}

bool step_writes_place(const plan_step *step, int b)
{
    if (has_one_result(step))
        return b == 0;
    return !step->call || b < step->call->result_count;
}

bool step_writes(const plan_step *step, int buffer)
{
    for (int b = 0; b < step->buffer_count; b++)
        if (step->buffers[b] == buffer && step_writes_place(step, b))
            return true;
    return false;
}

/* Whether it gives each element that it writes a value that does not depend on the old one. */
static bool assigns(const plan_step *step)
{
    switch (step->kind) {
    case STEP_FILL:
    case STEP_COPY:
    case STEP_VIEW:
        return true;
    case STEP_WINDOW:
        return step->call->kind == CALL_READ_WINDOW;
    case STEP_TUNED:
        return !step->nest->accumulates && !step->kernel->shape->tiling->collides;
    default:
        return false;
    }
}

bool step_reads(const plan_step *step, int buffer)
{
    for (int b = assigns(step); b < step->buffer_count; b++)
        if (step->buffers[b] == buffer)
            return true;
    return false;
}

element_box step_overwritten(const program_plan *plan, const plan_step *step)
{
    const array *of = plan->buffers[step->buffers[0]].array;
    const element_box none = {0};
    if (!assigns(step) || of->sparse_axes)
        return none;
    if (!plan_step_computes(step))
        return element_box_of_array(of);

    const nest *n = step->nest;
    if (n->constraint_count || !nest_box_points(n) || (step->kernel && step->kernel->shape->tiling->box_count))
        return none;
    element_box box = {.elements = 1};
    loop_set used = 0;
    for (int axis = 0; axis < of->rank; axis++) {
        const affine *subscript = &n->references[0].subscripts[axis];
        const loop_set loops = affine_loops(subscript);
        const interval range = affine_range(subscript, n);
        const int64_t values = loops ? n->loops[__builtin_ctz(loops)].extent : 1;
        if ((loops & (loops - 1)) || (loops & used) || interval_length(range) != values)
            return none;

        used |= loops;
        box.axes[axis] = (interval){max64(range.low, 0), min64(range.high, of->shape[axis] - 1)};
        box.elements *= max64(interval_length(box.axes[axis]), 0);
    }
    return box;
}

int step_copied(const program_plan *plan, const plan_step *step)
{
    if (step->kind != STEP_COPY && !(plan_step_computes(step) && step->nest->body->kind == EXPR_READ))
        return -1;
    const int place = step->kind == STEP_COPY ? 1 : step->nest->body->reference;
    const array *to = plan->buffers[step->buffers[0]].array, *from = plan->buffers[step->buffers[place]].array;
    if (!arrays_lie_alike(to, from) || step_overwritten(plan, step).elements != array_elements(to))
        return -1;
    if (step->kind == STEP_COPY)
        return step->buffers[place];

    const reference *left = step->nest->references;
    const bool is_plain = !(step->kernel && step->kernel->shape->whole->epilogue) &&
                          reference_loops(left) == all_loops(step->nest) && references_coincide(left, left + place);
    return is_plain ? step->buffers[place] : -1;
}

nest *step_move_as_nest(arena *a, const program_plan *plan, const plan_step *move)
{
    value *values = ARENA_NEW(a, value, move->buffer_count);
    for (int b = 0; b < move->buffer_count; b++)
        values[b] = (value){.array = plan->buffers[move->buffers[b]].array, .id = b};

    nest *n = draft_over_array(a, &values[0]);
    n->name = values[0].array->name;
    if (move->kind == STEP_FILL)
        n->body = expr_number(a, move->number);
    else
        n->body = draft_read(a, n, &values[1], draft_lone_subscripts(a, all_loops(n)));
    return n;
}

bool arrays_lie_alike(const array *one, const array *other)
{
    return one->type == other->type && one->rank == other->rank && !one->sparse_axes && !other->sparse_axes &&
           (!one->rank || memcmp(one->shape, other->shape, (size_t)one->rank * sizeof *one->shape) == 0);
}

bool references_coincide(const reference *r, const reference *s)
{
    return arrays_lie_alike(r->value->array, s->value->array) &&
           reference_equal(r, &(reference){r->value, s->subscripts});
}
