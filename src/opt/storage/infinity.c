#include "opt/storage/infinity.h"

#include "loopnest/draft.h"
#include "loopnest/operations.h"
#include "loopnest/timeline.h"

bool infinity_arises_in(arena *a, const nest *n)
{
    const tape body = tape_of_nest(a, n);
    bool found = n->reduce == REDUCE_MAX || n->reduce == REDUCE_MIN; /* of no points */
    for (int k = 0; k < body.count; k++)
        found |= operation_can_be_infinite(&body, &body.operations[k]);
    return found;
}

typedef struct {
    bool *marks;
    bool found, changed;
} marking;

static void look_at(void *context, const value *v)
{
    marking *m = context;
    m->found |= m->marks[v->id];
}

static void mark(void *context, const value *v)
{
    marking *m = context;
    m->changed |= !m->marks[v->id];
    m->marks[v->id] = true;
}

/* Marks go round a block: forwards from what a pass starts or ends with to all that it carries, or backwards. */
static void mark_carried(marking *m, const repetition *r, bool forwards)
{
    for (const carried_value *c = r->carried; c != r->carried + r->carried_count; c++) {
        const value *ends[2][2] = {{c->inside, c->final}, {c->next, c->initial ? c->initial : c->next}};
        if (m->marks[ends[forwards][0]->id] || m->marks[ends[forwards][1]->id]) {
            mark(m, ends[!forwards][0]);
            mark(m, ends[!forwards][1]);
        }
    }
    for (int k = 0; forwards && k < r->restored_count; k++)
        if (m->marks[r->restored[k].was->id])
            mark(m, r->restored[k].value);
}

static bool *mark_infinite(arena *a, const program *p, const timeline *t)
{
    marking m = {ARENA_NEW(a, bool, p->value_count), false, true};
    for (const event *e = t->events; e != t->events + t->count; e++)
        if (event_nest(e) && infinity_arises_in(a, event_nest(e)))
            mark(&m, event_nest(e)->references[0].value);
    while (m.changed) {
        m.changed = false;
        for (const event *e = t->events; e != t->events + t->count; e++) {
            m.found = false;
            if (e->kind == EVENT_STATEMENT)
                event_visit_reads(e, look_at, &m);
            else
                mark_carried(&m, e->statement.repetition, true);
            if (m.found)
                event_visit_results(e, mark, &m);
        }
    }
    return m.marks;
}

const bool *infinity_of_values(arena *a, const program *p)
{
    const timeline t = timeline_of(a, p);
    return mark_infinite(a, p, &t);
}

const bool *infinity_meets_zeros(arena *a, const program *p, bool in_inputs)
{
    const timeline t = timeline_of(a, p);
    const bool *infinite = mark_infinite(a, p, &t);
    marking m = {ARENA_NEW(a, bool, p->value_count), false, true};
    for (int id = 0; in_inputs && id < p->value_count; id++)
        m.marks[id] = p->values[id]->array->sparse_axes != 0;

    while (m.changed) {
        m.changed = false;
        for (const event *e = t.events + t.count; e-- != t.events;) {
            const nest *n = event_nest(e);
            const reference *left = n ? &n->references[0] : NULL;
            if (e->kind != EVENT_STATEMENT)
                mark_carried(&m, e->statement.repetition, false);
            else if (n && (infinite[left->value->id] ||
                           (m.marks[left->value->id] &&
                            (left->value->array->sparse_axes || reference_loops(left) == all_loops(n)))))
                event_visit_reads(e, mark, &m);
        }
    }
    return m.marks;
}
