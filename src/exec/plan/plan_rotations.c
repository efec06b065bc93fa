/* Takes the copies out of a loop whose steps are written. Each rewrite rests on elements that are dead, since the loop
 * overwrites them before it reads them:
 *
 * - A copy whose source is dead afterwards becomes a trade of the two buffers' memory. The later steps are renamed, and
 *   the trade joins those at the end of the pass. So `old = u; u = new` rotates three buffers.
 * - A map that is the last to read an operand, and reads it only where it writes, overwrites that operand.
 * - A copy or fill whose target is dead but for a thin frame, as before an update of the interior, sets only that. */
#include "exec/plan/planner.h"

#include "exec/buffer.h"
#include "exec/plan/step_effects.h"
#include "loopnest/counting/region.h"
#include "loopnest/draft.h"
#include "tiler/kernel/kernel_plan.h"

#include <string.h>

enum {
    MIN_FRAMED_BYTES = 1 << 18, /* a smaller array is copied whole sooner than a kernel for each face starts */
    MIN_ELEMENTS_PER_FRAMED = 8 /* a face across the rows takes a line for each element */
};

typedef struct {
    planner *planner;
    program_plan *plan;
    int loop;        /* its body is the rest of the plan's steps */
    int *takes_from; /* for each buffer, the one whose memory it has after a pass */
    bool *is_kept;   /* its contents are wanted after the loop */
    bool *is_held;   /* all through the loop, so that to rotate it takes no more memory */
    bool *may_trade;
} rotator;

/* Makes room for so many steps at a place in the body, or with -1 removes the step there. */
static void shift_steps(const rotator *r, int at, int added)
{
    program_plan *plan = r->plan;
    const int first = added < 0 ? at + 1 : at, moved = plan->step_count - first;
    for (int k = 0; k < added; k++)
        *ARENA_PUSH(r->planner->arena, plan->steps, plan->step_count) = (plan_step){0};
    if (added < 0)
        plan->step_count--;

    memmove(plan->steps + first + added, plan->steps + first, (size_t)moved * sizeof *plan->steps);
    for (plan_step *step = plan->steps + first + added; step < plan->steps + plan->step_count; step++)
        if (step->end)
            step->end += added;
}

static int heir_of(const rotator *r, int buffer)
{
    int heir = buffer;
    while (r->takes_from[heir] != buffer)
        heir = r->takes_from[heir];
    return heir;
}

/* The largest box that is known to be dead before the step at this place. */
static element_box dead_box(const rotator *r, int buffer, int at)
{
    const program_plan *plan = r->plan;
    const element_box whole = element_box_of_array(plan->buffers[buffer].array);
    const int first = buffer;
    element_box dead = {0};
    for (int returns = 0; returns < 2; returns += buffer == first, at = r->loop + 1) {
        for (const plan_step *step = plan->steps + at; step < plan->steps + plan->step_count; step++) {
            if (step_reads(step, buffer) || (step->kind == STEP_UNTIL && r->is_kept[buffer]))
                return dead;
            if (step->buffer_count && step->buffers[0] == buffer &&
                step_overwritten(plan, step).elements > dead.elements)
                dead = step_overwritten(plan, step);
        }
        buffer = heir_of(r, buffer);
        if (r->is_kept[buffer])
            return dead;
    }
    return whole;
}

static bool leaves_thin_frame(const array *of, const element_box *dead)
{
    return buffer_bytes(of) >= MIN_FRAMED_BYTES &&
           array_elements(of) - dead->elements <= array_elements(of) / MIN_ELEMENTS_PER_FRAMED;
}

static int swapped(int buffer, int one, int other)
{
    if (buffer == one)
        return other;
    return buffer == other ? one : buffer;
}

/* As if the two traded memory before the step at this place. */
static void trade(const rotator *r, int at, int one, int other)
{
    const program_plan *plan = r->plan;
    for (const plan_step *step = plan->steps + at; step < plan->steps + plan->step_count; step++)
        for (int b = 0; b < step->buffer_count; b++)
            step->buffers[b] = swapped(step->buffers[b], one, other);

    const int heirs[] = {heir_of(r, one), heir_of(r, other)};
    r->takes_from[heirs[0]] = other;
    r->takes_from[heirs[1]] = one;
    r->is_held[one] = r->is_held[other] = true;
}

static void read_instead(const plan_step *step, int old, int replacement)
{
    for (int b = 0; b < step->buffer_count; b++)
        if (step->buffers[b] == old && !step_writes_place(step, b))
            step->buffers[b] = replacement;
}

/* The copy first sinks as far as it can, and the steps that it passes read its source. */
static bool trade_for_copy(const rotator *r, int at)
{
    program_plan *plan = r->plan;
    const plan_step copy = plan->steps[at];
    const int from = step_copied(plan, &copy), to = copy.buffers[0];
    if (from < 0 || from == to || !r->may_trade[to] || !r->may_trade[from] || !(r->is_held[to] || r->is_held[from]))
        return false;
    int stop = at + 1;
    while (stop < plan->step_count && !step_writes(&plan->steps[stop], to) && !step_writes(&plan->steps[stop], from))
        stop++;

    const array *of = plan->buffers[from].array;
    const element_box dead = dead_box(r, from, stop);
    const bool has_frame = dead.elements < array_elements(of);
    if (has_frame && !leaves_thin_frame(of, &dead))
        return false;

    for (int s = at + 1; s < stop; s++)
        read_instead(&plan->steps[s], to, from);
    trade(r, stop, to, from);
    if (has_frame) { /* the source, which now has the target's memory, gets its live elements back */
        shift_steps(r, stop, 1);
        plan->steps[stop] = (plan_step){.kind = STEP_COPY,
                                        .buffer_count = 2,
                                        .buffers = ARENA_COPY(r->planner->arena, ((int[]){to, from}), 2),
                                        .statement = copy.statement,
                                        .repeats = copy.repeats};
    }
    shift_steps(r, at, -1);
    return true;
}

static bool is_read_only_where_written(const plan_step *map, int buffer)
{
    const reference *references = map->nest->references;
    for (int b = 1; b < map->buffer_count; b++)
        if (map->buffers[b] == buffer && !references_coincide(references, references + b))
            return false;
    return true;
}

static void overwrite_operand(const rotator *r, int at)
{
    const plan_step *map = &r->plan->steps[at];
    const int target = map->buffers[0];
    const int64_t elements = array_elements(r->plan->buffers[target].array);
    if (map->kind != STEP_TUNED || map->limit || map->kernel->shape->whole_sum_loops ||
        map->kernel->shape->whole->epilogue || !r->may_trade[target] || !r->is_held[target] ||
        step_reads(map, target) || step_overwritten(r->plan, map).elements != elements)
        return;

    for (int b = 1; b < map->buffer_count; b++) {
        const int operand = map->buffers[b];
        if (r->may_trade[operand] && r->is_held[operand] && is_read_only_where_written(map, operand) &&
            dead_box(r, operand, at + 1).elements == elements) {
            map->buffers[0] = operand;
            trade(r, at + 1, target, operand);
            return;
        }
    }
}

/* Inserts the step that makes a move on one face alone, unless that is empty. Returns the number of steps inserted. */
static int insert_face(const rotator *r, int at, const plan_step *whole, const element_box *face)
{
    nest *n = step_move_as_nest(r->planner->arena, r->plan, whole);
    for (int axis = 0; axis < n->loop_count; axis++) {
        n->loops[axis].extent = interval_length(face->axes[axis]);
        for (int k = 0; k < n->reference_count; k++)
            n->references[k].subscripts[axis].constant = face->axes[axis].low;
    }
    if (!nest_box_points(n))
        return 0;

    shift_steps(r, at, 1);
    r->plan->steps[at] = planner_kernel_step(r->planner, n, whole);
    return 1;
}

/* What the step after a move overwrites of its target. This holds wherever the target's memory goes after the pass. */
static element_box overwritten_next(const rotator *r, int at)
{
    const int target = r->plan->steps[at].buffers[0];
    const plan_step *next = &r->plan->steps[at + 1];
    if (at + 1 == r->plan->step_count || !step_mentions(next, target) || step_reads(next, target))
        return (element_box){0};
    return step_overwritten(r->plan, next);
}

static void move_only_frame(const rotator *r, int at)
{
    const plan_step move = r->plan->steps[at];
    if ((move.kind != STEP_COPY && move.kind != STEP_FILL) || r->planner->options.compile == COMPILE_NEVER)
        return;
    const plan_buffer *target = &r->plan->buffers[move.buffers[0]];
    if (move.kind == STEP_COPY && r->plan->buffers[move.buffers[1]].kind == BUFFER_INPUT)
        return; /* it may be absent */
    if (target->array->sparse_axes || !target->array->rank)
        return;

    const element_box dead =
        r->may_trade[move.buffers[0]] ? dead_box(r, move.buffers[0], at + 1) : overwritten_next(r, at);
    if (!leaves_thin_frame(target->array, &dead) || dead.elements == array_elements(target->array))
        return;

    shift_steps(r, at, -1);
    int count = 0;
    element_box rest = element_box_of_array(target->array);
    for (int axis = 0; axis < target->array->rank; axis++) {
        element_box below = rest, above = rest;
        below.axes[axis].high = dead.axes[axis].low - 1;
        above.axes[axis].low = dead.axes[axis].high + 1;
        count += insert_face(r, at + count, &move, &below);
        count += insert_face(r, at + count, &move, &above);
        rest.axes[axis] = dead.axes[axis];
    }
}

/* A buffer stays where it is if a view points into it, or if snapshots, an inner loop or a fixpoint's test use it. */
static void find_traders(const rotator *r)
{
    const program_plan *plan = r->plan;
    const plan_step *loop = &plan->steps[r->loop], *end = plan->steps + plan->step_count;
    for (const plan_step *step = loop + 1; step < end && !loop->block->fixpoint; step++)
        if (step->buffer_count && step_writes_place(step, 0)) {
            const int target = step->buffers[0];
            const buffer_kind kind = plan->buffers[target].kind;
            r->may_trade[target] = r->may_trade[r->takes_from[target]] =
                kind == BUFFER_TEMPORARY || kind == BUFFER_OUTPUT;
        }

    for (int b = 0; b < 2 * repetition_state_count(loop->block); b++)
        r->may_trade[loop->buffers[b]] = false;
    const plan_step *inner_end = loop;
    for (const plan_step *step = loop + 1; step < end; step++) {
        if (step->kind == STEP_LOOP && plan->steps + step->end > inner_end)
            inner_end = plan->steps + step->end;
        const bool holds = step < inner_end || step->kind == STEP_VIEW || step->kind == STEP_EXCHANGE;
        for (int b = 0; holds && b < step->buffer_count; b++)
            r->may_trade[step->buffers[b]] = false;
    }
}

static void list_rotations(const rotator *r)
{
    planner *p = r->planner;
    plan_step *loop = &r->plan->steps[r->loop];
    const int buffer_count = r->plan->buffer_count;
    for (int first = 0; first < buffer_count; first++) {
        if (r->takes_from[first] == first)
            continue;
        rotation *cycle = ARENA_PUSH(p->arena, loop->rotations, loop->rotation_count);
        *cycle = (rotation){0};
        for (int buffer = first, next; r->takes_from[buffer] != buffer; buffer = next) {
            *ARENA_PUSH(p->arena, cycle->buffers, cycle->count) = buffer;
            next = r->takes_from[buffer];
            r->takes_from[buffer] = buffer;
            planner_hold(p, loop, buffer);
        }

        int scratch = -1;
        if (rotation_needs_scratch(cycle, r->is_kept)) {
            scratch = planner_add_buffer(p, BUFFER_TEMPORARY, r->plan->buffers[first].array, -1);
            planner_hold(p, loop, scratch);
        }
        rotation_plan_copies(p->arena, cycle, r->is_kept, scratch);
    }
}

void planner_rotate(planner *p, int loop)
{
    program_plan *plan = p->plan;
    arena scratch = {0};
    const rotator r = {.planner = p,
                       .plan = plan,
                       .loop = loop,
                       .takes_from = ARENA_NEW(&scratch, int, plan->buffer_count),
                       .is_kept = ARENA_NEW(&scratch, bool, plan->buffer_count),
                       .is_held = ARENA_NEW(&scratch, bool, plan->buffer_count),
                       .may_trade = ARENA_NEW(&scratch, bool, plan->buffer_count)};
    for (int b = 0; b < plan->buffer_count; b++)
        r.takes_from[b] = b;

    const repetition *block = plan->steps[loop].block;
    const int *pair = plan->steps[loop].buffers;
    for (int c = 0; c < block->carried_count; c++, pair += 2) {
        r.is_kept[pair[0]] = p->values[block->carried[c].final->id].last_use >= 0;
        r.is_held[pair[0]] = r.is_held[pair[1]] = true;
        if (c >= repetition_state_count(block)) {
            r.takes_from[pair[0]] = pair[1];
            r.takes_from[pair[1]] = pair[0];
        }
    }

    find_traders(&r);
    for (int at = loop + 1; at < plan->step_count;)
        if (!trade_for_copy(&r, at))
            at = plan_step_after(plan, at);
    for (int at = loop + 1; at < plan->step_count; at = plan_step_after(plan, at))
        overwrite_operand(&r, at);
    for (int at = loop + 1; at < plan->step_count; at = plan_step_after(plan, at))
        move_only_frame(&r, at);

    list_rotations(&r);
    arena_free(&scratch);
}
