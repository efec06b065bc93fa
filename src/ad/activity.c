#include "ad/activity.h"

#include "loopnest/flow.h"

activity activity_start(const expansion *x, const repetition *r)
{
    return (activity){x, r, {.arena = x->arena}, {.arena = x->arena}, false};
}

static void mark(activity *known, table *marks, const value *v)
{
    if (!v)
        return;
    void **slot = table_slot(marks, &v, sizeof v);
    known->changed |= !*slot;
    *slot = known;
}

void activity_mark_varied(activity *known, const value *v)
{
    mark(known, &known->varied, v);
}

void activity_mark_useful(activity *known, const value *v)
{
    mark(known, &known->useful, v);
}

bool activity_is_varied(const activity *known, const value *v)
{
    return table_find(&known->varied, &v, sizeof v);
}

bool activity_is_useful(const activity *known, const value *v)
{
    return table_find(&known->useful, &v, sizeof v);
}

static bool is_given(const activity *known, const value *v)
{
    return known->expansion->facts[v->id]->detached;
}

/* Whether what the value is computed from is useful for its sake. */
static bool passes_use(const activity *known, const value *v)
{
    return activity_is_useful(known, v) && !is_given(known, v);
}

bool activity_carries_variation(const activity *known, const carried_value *c)
{
    return activity_is_varied(known, c->initial) || activity_is_varied(known, c->next);
}

bool activity_carries_use(const activity *known, const carried_value *c)
{
    return passes_use(known, c->inside) || passes_use(known, c->final);
}

typedef struct {
    activity *known;
    bool found;
} query;

static void find_varied(void *context, const value *v)
{
    query *q = context;
    q->found |= activity_is_varied(q->known, v);
}

static void find_useful(void *context, const value *v)
{
    query *q = context;
    q->found |= passes_use(q->known, v);
}

static void vary(void *context, const value *v)
{
    if (!is_given(context, v))
        activity_mark_varied(context, v);
}

static void use(void *context, const value *v)
{
    activity_mark_useful(context, v);
}

/* The record of a block outside the analysed one stands for all that that block reads. */
static void vary_through(activity *known, const repetition *r)
{
    for (const restored_value *each = r->restored; each < r->restored + r->restored_count; each++)
        if (activity_is_varied(known, each->was) || activity_is_varied(known, r->reverses))
            vary(known, each->value);
    for (const statement *s = r->body.statements; s < r->body.statements + r->body.count; s++) {
        query q = {known, false};
        if (s->kind == STATEMENT_REPETITION)
            vary_through(known, s->repetition);
        else
            statement_visit_reads(s, find_varied, &q);
        if (q.found)
            statement_visit_results(s, vary, known);
    }
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++)
        if (activity_carries_variation(known, c)) {
            vary(known, c->inside);
            vary(known, c->final);
        }
}

static void use_through(activity *known, const repetition *r)
{
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++)
        if (activity_carries_use(known, c)) {
            use(known, c->initial);
            use(known, c->next);
        }
    for (int k = r->body.count - 1; k >= 0; k--) {
        const statement *s = &r->body.statements[k];
        query q = {known, false};
        if (s->kind == STATEMENT_REPETITION)
            use_through(known, s->repetition);
        else
            statement_visit_results(s, find_useful, &q);
        if (q.found)
            statement_visit_reads(s, use, known);
    }
    for (const restored_value *each = r->restored; each < r->restored + r->restored_count; each++) {
        if (!passes_use(known, each->value))
            continue;
        use(known, each->was);
        const value_list sources = known->expansion->facts[r->reverses->id]->recorded_sources;
        for (int k = 0; k < sources.count; k++)
            use(known, sources.values[k]);
    }
}

void activity_spread(activity *known)
{
    do {
        known->changed = false;
        vary_through(known, known->block);
        use_through(known, known->block);
    } while (known->changed);
}
