#include "loopnest/timeline.h"

#include "base/integer.h"

nest *event_nest(const event *e)
{
    if (e->kind == EVENT_TEST)
        return e->statement.repetition->until;
    return e->statement.kind == STATEMENT_NEST ? e->statement.nest : NULL;
}

void event_visit_reads(const event *e, value_visitor *visit, void *context)
{
    if (e->kind == EVENT_STATEMENT) {
        statement_visit_reads(&e->statement, visit, context);
        return;
    }
    const repetition *r = e->statement.repetition;
    if (e->kind == EVENT_LEAVE)
        fixpoint_visit_reads(r, visit, context);
    if (e->kind == EVENT_TEST && r->reverses)
        visit(context, r->reverses);
    if (e->kind == EVENT_TEST && r->until)
        statement_visit_reads(&(statement){.kind = STATEMENT_NEST, .nest = r->until}, visit, context);
    for (int c = 0; e->kind != EVENT_TEST && c < r->carried_count; c++) {
        const value *v = e->kind == EVENT_ENTER ? r->carried[c].initial : r->carried[c].next;
        if (v)
            visit(context, v);
    }
}

void event_visit_results(const event *e, value_visitor *visit, void *context)
{
    if (e->kind == EVENT_STATEMENT || e->kind == EVENT_LEAVE)
        statement_visit_results(&e->statement, visit, context);
    if (e->kind == EVENT_TEST)
        repetition_visit_starts(e->statement.repetition, visit, context);
}

static void note_made(void *context, const value *v)
{
    timeline *t = context;
    t->made_at[v->id] = t->count - 1;
}

static void add_event(arena *a, timeline *t, event e)
{
    *ARENA_PUSH(a, t->events, t->count) = e;
    event_visit_results(&e, note_made, t);
}

static void add_block(arena *a, timeline *t, const block *b, int enclosing, int64_t repeats)
{
    for (int k = 0; k < b->count; k++) {
        statement s = b->statements[k];
        int enter = t->count;
        add_event(a, t,
                  (event){s.kind == STATEMENT_REPETITION ? EVENT_ENTER : EVENT_STATEMENT, s, enclosing, 0, repeats});
        if (s.kind != STATEMENT_REPETITION)
            continue;
        int64_t inner = saturating_mul(repeats, repetition_is_replay(s.repetition) ? 1 : s.repetition->passes);
        add_event(a, t, (event){EVENT_TEST, s, enter, 0, inner});
        add_block(a, t, &s.repetition->body, enter, inner);
        t->events[enter].leave = t->count;
        add_event(a, t, (event){EVENT_LEAVE, s, enter, 0, inner});
    }
}

timeline timeline_of(arena *a, const program *p)
{
    timeline t = {.made_at = ARENA_NEW(a, int, p->value_count)};
    for (int v = 0; v < p->value_count; v++)
        t.made_at[v] = -1;
    add_block(a, &t, &p->body, -1, 1);
    return t;
}

int timeline_depth(const timeline *t, const value *v)
{
    const int made = t->made_at[v->id];
    if (made < 0)
        return 0;

    int depth = 0;
    for (int enter = t->events[made].block; enter >= 0; enter = t->events[enter].block)
        depth++;
    return depth - (t->events[made].kind == EVENT_LEAVE);
}

int timeline_reach(const timeline *t, const value *v, int use)
{
    for (int b = t->events[use].block; b > t->made_at[v->id]; b = t->events[b].block)
        use = t->events[b].leave;
    return use;
}

typedef struct {
    const timeline *timeline;
    int now, *last_uses;
} last_use_search;

static void note_use(void *context, const value *v)
{
    last_use_search *s = context;
    s->last_uses[v->id] = (int)max64(s->last_uses[v->id], timeline_reach(s->timeline, v, s->now));
}

int *timeline_last_uses(arena *a, const timeline *t, const program *p)
{
    last_use_search s = {t, 0, ARENA_NEW(a, int, p->value_count)};
    for (int v = 0; v < p->value_count; v++)
        s.last_uses[v] = -1;
    for (; s.now < t->count; s.now++) {
        const event *e = &t->events[s.now];
        event_visit_reads(e, note_use, &s);
        if (e->statement.kind == STATEMENT_DETACH)
            note_use(&s, e->statement.detached);
    }
    for (int o = 0; o < p->output_count; o++)
        s.last_uses[p->outputs[o]->id] = t->count;
    return s.last_uses;
}
