/* The steps of each event, once its values have buffers. */
#include "exec/plan/planner.h"

#include "exec/plan/nest_match.h"
#include "exec/plan/step_effects.h"
#include "exec/reference/plain_order.h"
#include "exec/sparse/form.h"
#include "loopnest/call.h"
#include "loopnest/picking.h"
#include "loopnest/run_limit.h"

#include <assert.h>

static int buffer_of(const planner *p, const value *v)
{
    return p->values[v->id].buffer;
}

plan_step *planner_add_step(planner *p, step_kind kind, int time, int buffer_count, int target)
{
    plan_step *step = ARENA_PUSH(p->arena, p->plan->steps, p->plan->step_count);
    *step = (plan_step){.kind = kind, .statement = time, .buffer_count = buffer_count};
    if (time >= 0 && p->groups.count)
        step->statement = p->groups.former_times[time];
    step->repeats = time < 0 ? 1 : p->timeline.events[time].repeats;
    step->buffers = ARENA_NEW(p->arena, int, buffer_count + 1);
    step->buffers[0] = target;
    return step;
}

void planner_add_copy(planner *p, int time, int to, int from)
{
    const plan_buffer *source = &p->plan->buffers[from];
    if (to == from || array_elements(source->array) == 0)
        return;
    plan_step *step = planner_add_step(p, STEP_COPY, time, 2, to);
    step->buffers[1] = from;
    step->number = source->kind == BUFFER_INPUT ? p->program->inputs[source->place].initial : 0;
}

plan_step planner_kernel_step(const planner *p, const nest *n, const plan_step *like)
{
    nest_plan plan = {0};
    nest_plan_make(p->arena, n, p->machine, p->plan->threads, kernel_choose_first, &plan);
    assert(plan.kernel_count == 1);
    return (plan_step){.kind = STEP_TUNED,
                       .buffer_count = like->buffer_count,
                       .buffers = ARENA_COPY(p->arena, like->buffers, like->buffer_count),
                       .statement = like->statement,
                       .repeats = like->repeats,
                       .nest = kernel_plan_nest(p->arena, plan.kernels[0]),
                       .kernel = plan.kernels[0]};
}

void planner_hold(const planner *p, plan_step *loop, int buffer)
{
    if (step_mentions(loop, buffer))
        return;
    const int pairs_end = 2 * loop->block->carried_count;
    int *buffers = ARENA_NEW(p->arena, int, loop->buffer_count + 1);
    for (int b = 0; b < loop->buffer_count; b++)
        buffers[b + (b >= pairs_end)] = loop->buffers[b];
    buffers[pairs_end] = buffer;
    loop->buffers = buffers;
    loop->buffer_count++;
}

static void add_sparse_steps(planner *p, int time, const nest *n, int target)
{
    if (n->base)
        planner_add_copy(p, time, target, buffer_of(p, n->base));
    plan_step *step = planner_add_step(p, STEP_SPARSE, time, n->reference_count, target);
    for (int r = 1; r < n->reference_count; r++)
        step->buffers[r] = buffer_of(p, n->references[r].value);
    step->nest = n;
    step->sparse = sparse_form_of(p->arena, n);
    step->vector_bytes = p->methods[time].compiles && step->sparse->has_kernel ? p->machine->vector.bytes : 0;
}

static void add_nest_steps(planner *p, int time, const nest *n)
{
    const method *m = &p->methods[time];
    int target = buffer_of(p, n->references[0].value);
    const bool changes_nothing =
        m->overwritten && buffer_of(p, m->overwritten) == target && !n->accumulates && n->body->kind == EXPR_READ &&
        n->references[n->body->reference].value == m->overwritten && (m->base || !n->constraint_count);
    if (array_elements(n->references[0].value->array) == 0 || changes_nothing || (m->leaf && m->leaf->is_buffer))
        return;
    if (m->kind == STEP_SPARSE) {
        add_sparse_steps(p, time, n, target);
        return;
    }
    if (!m->base && m->plan.start != START_ANYTHING && (m->limit || !planner_is_completed(p, time)))
        planner_add_step(p, STEP_FILL, time, 1, target)->number = reduction_identity(n->reduce);
    if (m->base)
        planner_add_copy(p, time, target, buffer_of(p, m->base));
    if (m->base && m->plan.start == START_CLEARED && nest_box_points(plain_clearing_nest(p->arena, n)) > 0)
        planner_add_step(p, STEP_CLEAR, time, 1, target)->nest = n;
    for (int k = 0; k < m->plan.kernel_count; k++) {
        plan_step *step = planner_add_step(p, m->kind, time, n->reference_count, target);
        for (int r = 1; r < n->reference_count; r++)
            step->buffers[r] = buffer_of(p, n->references[r].value);
        step->kernel = m->kind == STEP_TUNED ? m->plan.kernels[k] : NULL;
        step->nest = step->kernel ? nest_piece_of(p->arena, kernel_plan_nest(p->arena, step->kernel), n) : n;
        step->order = m->order;
        step->limit = m->limit ? m->limit + k : NULL;
        step->built_in = m->built_in;
    }
}

static void add_group_steps(planner *p, int time, const fused_group *g)
{
    plan_step *step = planner_add_step(p, STEP_GROUP, time, g->root.array_count, 0);
    for (int k = 0; k < g->root.array_count; k++)
        step->buffers[k] = buffer_of(p, g->arrays[k]);
    step->group = &g->root;
    step->end = p->plan->step_count + g->leaf_count;

    const leaf_list leaves = schedule_leaves(p->arena, &g->root);
    for (int l = 0; l < leaves.count; l++) {
        const schedule *leaf = leaves.items[l];
        step = planner_add_step(p, STEP_LEAF, g->leaves[l].time, 0, buffer_of(p, leaf->statement->references[0].value));
        step->kernel = leaf->kernel;
        step->nest = kernel_plan_nest(p->arena, leaf->kernel);
    }
}

static void add_call_steps(planner *p, int time, const call *c)
{
    const method *m = &p->methods[time];
    int target = buffer_of(p, c->results[0].value);
    if (m->base)
        planner_add_copy(p, time, target, buffer_of(p, m->base));
    if (m->is_made_in_place ||
        (call_only_moves(c) && !call_picks(c) && array_elements(c->results[0].value->array) == 0))
        return;
    step_kind kind = m->views ? STEP_VIEW : call_moves_window(c) ? STEP_WINDOW : c->repacking ? STEP_REPACK : STEP_CALL;
    kind = c->exchange ? STEP_EXCHANGE : call_picks(c) ? STEP_PICK : kind;
    plan_step *step = planner_add_step(p, kind, time, c->result_count + c->argument_count, target);
    step->call = c;
    for (int k = 1; k < c->result_count; k++)
        step->buffers[k] = buffer_of(p, c->results[k].value);
    for (int k = 0; k < c->argument_count; k++)
        step->buffers[c->result_count + k] = k == 0 && m->base ? target : buffer_of(p, c->arguments[k].value);
}

static void add_entry_steps(planner *p, int time, const repetition *r)
{
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++) {
        if (!planner_starts(p, r, c))
            continue;
        if (c->initial)
            planner_add_copy(p, time, buffer_of(p, c->inside), buffer_of(p, c->initial));
        else if (array_elements(c->inside->array) > 0)
            planner_add_step(p, STEP_FILL, time, 1, buffer_of(p, c->inside));
    }
    const value *scalar = r->fixpoint ? r->fixpoint->given : r->index;
    const bool has_store = r->replay && r->replay->store >= 0;
    if (has_store && r->record)
        planner_add_store(p, r);
    plan_step *loop = planner_add_step(p, STEP_LOOP, time, 2 * r->carried_count + has_store + (scalar != NULL), 0);
    loop->block = r;
    int *list = loop->buffers;
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++) {
        const usage *inside = &p->values[c->inside->id];
        *list++ = inside->buffer;
        *list++ = inside->spare < 0 ? inside->buffer : inside->spare;
    }
    if (has_store)
        *list++ = p->plan->stores[r->replay->store].buffer;
    if (scalar)
        *list = buffer_of(p, scalar);
}

static void add_exit_steps(planner *p, int time, const repetition *r)
{
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++)
        if (p->values[c->inside->id].spare >= 0)
            planner_add_copy(p, time, p->values[c->inside->id].spare, buffer_of(p, c->next));
}

void planner_add_steps(planner *p)
{
    int loops[PLAN_MAX_DEPTH] = {0}, depth = 0;
    for (int time = 0; time < p->timeline.count; time++) {
        const event *e = &p->timeline.events[time];
        const nest *n = event_nest(e);
        if (!p->methods[time].needed)
            continue;
        if (n)
            add_nest_steps(p, time, n);
        const fused_group *g = p->methods[time].group;
        if (g && time == g->last_time)
            add_group_steps(p, time, g);
        if (n && e->kind == EVENT_TEST)
            planner_add_step(p, STEP_UNTIL, time, 1, buffer_of(p, n->references[0].value));
        if (e->statement.kind == STATEMENT_CALL)
            add_call_steps(p, time, e->statement.call);
        if (e->kind == EVENT_ENTER) {
            add_entry_steps(p, time, e->statement.repetition);
            loops[depth++] = p->plan->step_count - 1;
            planner_add_write_views(p, time);
        }
        if (e->kind == EVENT_LEAVE) {
            add_exit_steps(p, time, e->statement.repetition);
            planner_rotate(p, loops[--depth]);
            planner_tile_time(p, loops[depth]);
            p->plan->steps[loops[depth]].end = p->plan->step_count;
        }
    }
    for (int o = 0; o < p->program->output_count; o++)
        planner_add_copy(p, -1, o, buffer_of(p, p->program->outputs[o]));
}
