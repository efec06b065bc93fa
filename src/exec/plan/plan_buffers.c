/* Which values share a buffer. Working backwards, a result hands its buffer to its base when nothing else needs the
 * base. A carried value stays in one buffer if its pass can overwrite it, and else has two that trade places. */
#include "exec/plan/planner.h"

#include "base/integer.h"
#include "exec/buffer.h"
#include "tiler/kernel/kernel_plan.h"

typedef struct {
    int first_write, last_use;
    bool is_spare;
    int merged_into; /* itself at first */
} history;

typedef struct {
    planner *planner;
    int now;
    history *buffers;
} placer;

int planner_add_buffer(planner *p, buffer_kind kind, const array *of, int place)
{
    *ARENA_PUSH(p->arena, p->plan->buffers, p->plan->buffer_count) = (plan_buffer){kind, of, place, 0};
    return p->plan->buffer_count - 1;
}

static int new_buffer(placer *s, buffer_kind kind, const array *of, int place)
{
    int buffer = planner_add_buffer(s->planner, kind, of, place);
    s->buffers[buffer] = (history){.first_write = s->planner->timeline.count, .merged_into = buffer};
    return buffer;
}

static int resolve(const placer *s, int buffer)
{
    while (buffer >= 0 && s->buffers[buffer].merged_into != buffer)
        buffer = s->buffers[buffer].merged_into;
    return buffer;
}

/* Whether a statement makes the value in memory that may be chosen, and that has not been. */
static bool is_free(const planner *p, const value *v)
{
    int made_at = p->timeline.made_at[v->id];
    return p->values[v->id].buffer < 0 && made_at >= 0 && p->timeline.events[made_at].kind != EVENT_TEST &&
           !p->methods[made_at].views;
}

static bool may_be_absent(const program *p, const value *v)
{
    for (int i = 0; i < p->input_count; i++)
        if (p->inputs[i].value == v)
            return p->inputs[i].optional;
    return false;
}

/* The kernel of a leaf that runs each point once, if no other leaf of its group has to do with the result's array but
 * to read that result. Else NULL. */
static const kernel_plan *lone_writer(const planner *p, const nest *n, const method *m)
{
    const leaf_list leaves = schedule_leaves(p->arena, &m->group->root);
    const schedule *own = leaves.items[m->leaf - m->group->leaves];
    const value *result = n->references[0].value;
    for (int index = 0; index < own->index_count; index++)
        if (!own->windows || own->windows[index].loop < 0 || own->windows[index].before || own->windows[index].after)
            return NULL;
    for (const group_leaf *other = m->group->leaves; other < m->group->leaves + m->group->leaf_count; other++)
        for (int r = 0; other != m->leaf && r < other->nest->reference_count; r++) {
            const value *v = other->nest->references[r].value;
            if (v->array == result->array && (!r || v != result))
                return NULL;
        }
    return m->leaf->is_buffer ? NULL : own->kernel;
}

/* Not where states are kept, since a pass that writes to other memory can write to its snapshot. */
const value *planner_overwritten(const planner *p, const nest *n, const method *m)
{
    const kernel_plan *k = m->kind == STEP_TUNED && m->plan.kernel_count == 1 ? m->plan.kernels[0] : NULL;
    k = m->kind == STEP_LEAF ? lone_writer(p, n, m) : k;
    if (!k || k->shape->whole_sum_loops || k->shape->tiling->collides || n->epilogue || n->reduce != REDUCE_SUM ||
        p->plan->store_count || (m->plan.start == START_CLEARED || (m->plan.start == START_BASE && !m->base)))
        return NULL;
    const reference *left = &n->references[0];
    const value *old = NULL;
    for (const reference *r = left + 1; r < left + n->reference_count; r++) {
        if (r->value->array != left->value->array)
            continue;
        if ((old && old != r->value) || !reference_equal(&(reference){left->value, r->subscripts}, left))
            return NULL;
        old = r->value;
    }
    return old && (!m->base || m->base == old) && !may_be_absent(p->program, old) ? old : NULL;
}

static void place_result(void *context, const value *v)
{
    placer *s = context;
    usage *u = &s->planner->values[v->id];
    if (u->buffer < 0)
        u->buffer = new_buffer(s, s->planner->methods[s->now].views ? BUFFER_VIEW : BUFFER_TEMPORARY, v->array, -1);
    s->buffers[u->buffer].first_write = s->now;
    s->buffers[u->buffer].last_use = (int)max64(s->buffers[u->buffer].last_use, max64(u->last_use, s->now));
}

static void hand_back(const placer *s, const value *result, const value *base)
{
    const planner *p = s->planner;
    usage *u = base ? &p->values[base->id] : NULL;
    if (u && is_free(p, base) && u->last_use == s->now && u->last_read < s->now)
        u->buffer = p->values[result->id].buffer;
}

static void place_at_leave(placer *s, const event *leave)
{
    planner *p = s->planner;
    const repetition *r = leave->statement.repetition;
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++) {
        usage *inside = &p->values[c->inside->id];
        place_result(s, c->final);
        inside->buffer = p->values[c->final->id].buffer;
        if (c->next == c->inside)
            continue;
        inside->spare = new_buffer(s, repetition_is_replay(r) ? BUFFER_VIEW : BUFFER_TEMPORARY, c->inside->array, -1);
        s->buffers[inside->spare].is_spare = true;
        if (is_free(p, c->next) && p->timeline.made_at[c->next->id] > leave->block)
            p->values[c->next->id].buffer = inside->spare;
    }
}

/* If the last use of what a pass starts with is an update that is not handed on, that is made in the same memory. */
static void update_in_place(placer *s, const event *enter, usage *inside, const value *start)
{
    const planner *p = s->planner;
    const int time = inside->last_use;
    if (time < 0 || inside->last_read >= time || p->methods[time].base != start)
        return;
    const event *e = &p->timeline.events[time];
    const value *result = event_nest(e) ? event_nest(e)->references[0].value : e->statement.call->results[0].value;
    const int buffer = p->values[result->id].buffer;
    history *updated = &s->buffers[buffer];
    if (updated->is_spare || updated->first_write != time || updated->last_use >= enter->leave ||
        p->plan->buffers[buffer].kind != BUFFER_TEMPORARY)
        return;
    updated->merged_into = inside->buffer;
    inside->last_use = inside->last_read = (int)max64(updated->last_use, time);
}

static void place_at_enter(placer *s, const event *enter)
{
    planner *p = s->planner;
    const repetition *r = enter->statement.repetition;
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++) {
        usage *inside = &p->values[c->inside->id];
        s->buffers[inside->buffer].first_write = s->now;
        hand_back(s, c->inside, c->initial);
        if (inside->spare >= 0 && c - r->carried >= repetition_state_count(r))
            update_in_place(s, enter, inside, c->inside);
        int written = inside->spare < 0 ? -1 : s->buffers[inside->spare].first_write;
        if (written < 0 || inside->last_read >= written || inside->last_use > written || written > enter->leave)
            continue;
        if (inside->last_use < written && c - r->carried < repetition_state_count(r))
            continue; /* it can be written straight to its next slot */
        /* At that time it may only be what the new contents start from. */
        const event *writer = &p->timeline.events[written];
        bool starts_from_it = writer->kind != EVENT_ENTER;
        const repetition *inner = starts_from_it ? NULL : writer->statement.repetition;
        for (int k = 0; inner && k < inner->carried_count; k++)
            starts_from_it |= inner->carried[k].initial == c->inside &&
                              p->values[inner->carried[k].inside->id].buffer == inside->spare;
        if (inside->last_use < written || starts_from_it) {
            s->buffers[inside->spare].merged_into = inside->buffer;
            inside->spare = -1;
        }
    }
}

static void place_written_window(placer *s, const call *c)
{
    planner *p = s->planner;
    const value *part = c->arguments[1].value;
    p->methods[s->now].is_made_in_place = is_free(p, part) && planner_writes_in_place(p, s->now, c);
    if (p->methods[s->now].is_made_in_place)
        p->values[part->id].buffer = new_buffer(s, BUFFER_VIEW, part->array, -1);
}

static void place_event(placer *s)
{
    const event *e = &s->planner->timeline.events[s->now];
    if (e->kind == EVENT_LEAVE) {
        place_at_leave(s, e);
    } else if (e->kind == EVENT_ENTER) {
        place_at_enter(s, e);
    } else {
        event_visit_results(e, place_result, s);
        if (e->statement.kind == STATEMENT_CALL && e->statement.call->kind == CALL_WRITE_WINDOW)
            place_written_window(s, e->statement.call);
        const method *m = &s->planner->methods[s->now];
        const value *base = m->base ? m->base : m->overwritten;
        if (base)
            hand_back(s, event_nest(e) ? event_nest(e)->references[0].value : e->statement.call->results[0].value,
                      base);
    }
}

/* The input arrives in the output's buffer. Says whether it is still needed when that is first written. */
static bool outlives_its_buffer(const placer *s, const value *input, int output)
{
    const planner *p = s->planner;
    const usage *u = &p->values[input->id];
    int written = s->buffers[output].first_write;
    if (p->program->outputs[output] == input)
        return false;
    if (written == p->timeline.count || u->last_use != written || p->timeline.events[written].kind != EVENT_ENTER)
        return u->last_read >= written || u->last_use > written;
    const repetition *r = p->timeline.events[written].statement.repetition;
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++)
        if (c->initial == input && p->values[c->inside->id].buffer != output)
            return true;
    return false;
}

static void place_inputs(placer *s)
{
    planner *p = s->planner;
    const program *source = p->program;
    for (int o = 0; p->options.update_in_place && o < source->output_count; o++) {
        int i = program_updated_input(source, o);
        if (i >= 0)
            p->values[source->inputs[i].value->id].buffer = o;
    }
    for (int i = 0; i < source->input_count; i++) {
        const value *v = source->inputs[i].value;
        usage *u = &p->values[v->id];
        bool moves = u->buffer >= 0 ? outlives_its_buffer(s, v, u->buffer)
                                    : source->inputs[i].optional && u->last_read >= 0; /* only a copy takes NULL */
        if (u->buffer < 0)
            u->buffer = planner_add_buffer(p, BUFFER_INPUT, v->array, i);
        if (moves) {
            int arrived = u->buffer;
            u->buffer = planner_add_buffer(p, BUFFER_TEMPORARY, v->array, -1);
            planner_add_copy(p, -1, u->buffer, arrived);
        }
    }
}

/* Output o has buffer o. */
void planner_place_values(planner *p)
{
    /* A value gets at most one buffer, and an `inside` value a spare in place of its own. */
    placer s = {.planner = p,
                .buffers = ARENA_NEW(p->arena, history, p->program->output_count + p->program->value_count)};
    for (int o = 0; o < p->program->output_count; o++) {
        const value *v = p->program->outputs[o];
        new_buffer(&s, BUFFER_OUTPUT, v->array, o);
        if (is_free(p, v))
            p->values[v->id].buffer = o;
    }
    for (s.now = p->timeline.count - 1; s.now >= 0; s.now--)
        if (p->methods[s.now].needed)
            place_event(&s);
    for (int v = 0; v < p->program->value_count; v++)
        p->values[v].buffer = resolve(&s, p->values[v].buffer);
    place_inputs(&s);
}

/* A temporary, with the steps between which it is in use. Those in use are in a list by increasing offset. */
typedef struct extent {
    int64_t begin, end;
    int first_step, last_step;
    int viewed; /* of a view: the buffer that it lies in */
    struct extent *next;
} extent;

/* Links the newcomer, whose `end` is its size, into the first gap that holds it at its first step. */
static void take_first_gap(extent **link, extent *newcomer)
{
    int64_t free_from = 0;
    while (*link && ((*link)->last_step < newcomer->first_step || (*link)->begin - free_from < newcomer->end))
        if ((*link)->last_step < newcomer->first_step) {
            *link = (*link)->next;
        } else {
            free_from = (*link)->end;
            link = &(*link)->next;
        }
    newcomer->begin = free_from;
    newcomer->end = saturating_add(free_from, newcomer->end);
    newcomer->next = *link;
    *link = newcomer;
}

/* What is from before a loop that uses it lives to that loop's end. */
static void note_mention(const program_plan *plan, extent *extents, int buffer, int s, const int *loops, int depth)
{
    extent *e = &extents[buffer];
    if (e->first_step < 0)
        e->first_step = s;
    e->last_step = (int)max64(e->last_step, s);
    for (int d = 0; d < depth; d++)
        if (e->first_step <= loops[d])
            e->last_step = (int)max64(e->last_step, plan->steps[loops[d]].end - 1);
    if (e->viewed >= 0)
        note_mention(plan, extents, e->viewed, s, loops, depth);
}

static extent *find_lifetimes(arena *a, const program_plan *plan)
{
    extent *extents = ARENA_NEW(a, extent, plan->buffer_count);
    for (int b = 0; b < plan->buffer_count; b++)
        extents[b] = (extent){.first_step = -1, .viewed = -1};
    int loops[PLAN_MAX_DEPTH] = {0}, depth = 0;
    for (int s = 0; s < plan->step_count; s++) {
        const plan_step *step = &plan->steps[s];
        while (depth && plan->steps[loops[depth - 1]].end <= s)
            depth--;
        if (step->kind == STEP_LOOP)
            loops[depth++] = s;
        if (step->kind == STEP_VIEW)
            extents[step->buffers[0]].viewed = step->buffers[1];
        for (int b = 0; b < step->buffer_count; b++)
            note_mention(plan, extents, step->buffers[b], s, loops, depth);
    }
    return extents;
}

void plan_lay_out_temporaries(arena *a, program_plan *plan)
{
    extent *extents = find_lifetimes(a, plan), *in_use = NULL;
    bool *placed = ARENA_NEW(a, bool, plan->buffer_count);
    for (const plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        for (const int *b = step->buffers; b < step->buffers + step->buffer_count; b++) {
            if (plan->buffers[*b].kind != BUFFER_TEMPORARY || placed[*b])
                continue;
            extent *e = &extents[*b];
            placed[*b] = true;
            e->end = round_up(buffer_bytes(plan->buffers[*b].array), BUFFER_ALIGNMENT);
            take_first_gap(&in_use, e);
            plan->buffers[*b].offset = e->begin;
            plan->temporary_bytes = max64(plan->temporary_bytes, e->end);
        }
}
