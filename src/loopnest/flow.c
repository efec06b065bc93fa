#include "loopnest/flow.h"

#include "loopnest/history.h"
#include "loopnest/table.h"

static void visit_if_there(const value *v, value_visitor *visit, void *context)
{
    if (v)
        visit(context, v);
}

static void visit_nest_reads(const nest *n, value_visitor *visit, void *context)
{
    visit_if_there(n->base, visit, context);
    for (int r = 1; r < n->reference_count; r++)
        visit(context, n->references[r].value);
}

void fixpoint_visit_reads(const repetition *r, value_visitor *visit, void *context)
{
    if (!r->fixpoint)
        return;
    visit_if_there(r->fixpoint->given, visit, context);
    for (int c = 0; c < r->carried_count; c++)
        if (r->carried[c].settles)
            visit(context, r->carried[c].inside);
}

static void visit_repetition_reads(const repetition *r, value_visitor *visit, void *context)
{
    fixpoint_visit_reads(r, visit, context);
    visit_if_there(r->reverses, visit, context);
    if (r->until)
        visit_nest_reads(r->until, visit, context);
    for (int c = 0; c < r->carried_count; c++) {
        visit_if_there(r->carried[c].initial, visit, context);
        visit(context, r->carried[c].next);
    }
    for (int k = 0; k < r->body.count; k++)
        statement_visit_reads(&r->body.statements[k], visit, context);
}

void statement_visit_reads(const statement *s, value_visitor *visit, void *context)
{
    switch (s->kind) {
    case STATEMENT_NEST:
        visit_nest_reads(s->nest, visit, context);
        break;
    case STATEMENT_DERIVATIVE:
        visit(context, s->derivative->of);
        visit(context, s->derivative->by);
        visit_if_there(s->derivative->second_by, visit, context);
        visit_if_there(s->derivative->seed, visit, context);
        break;
    case STATEMENT_CALL:
        for (int k = 0; k < s->call->argument_count; k++)
            visit(context, s->call->arguments[k].value);
        break;
    case STATEMENT_REPETITION:
        visit_repetition_reads(s->repetition, visit, context);
        break;
    case STATEMENT_DETACH:
        break;
    }
}

void statement_visit_results(const statement *s, value_visitor *visit, void *context)
{
    if (s->kind == STATEMENT_NEST)
        visit(context, s->nest->references[0].value);
    if (s->kind == STATEMENT_DERIVATIVE)
        visit(context, s->derivative->result);
    for (int k = 0; s->kind == STATEMENT_CALL && k < s->call->result_count; k++)
        visit(context, s->call->results[k].value);
    for (int c = 0; s->kind == STATEMENT_REPETITION && c < s->repetition->carried_count; c++)
        visit(context, s->repetition->carried[c].final);
    if (s->kind == STATEMENT_REPETITION)
        visit_if_there(s->repetition->record, visit, context);
}

void repetition_visit_starts(const repetition *r, value_visitor *visit, void *context)
{
    visit_if_there(r->index, visit, context);
    if (r->until)
        visit(context, r->until->references[0].value);
    for (int c = 0; c < r->carried_count; c++)
        visit(context, r->carried[c].inside);
    for (int k = 0; k < r->restored_count; k++)
        visit(context, r->restored[k].value);
}

void repetition_visit_made(const repetition *r, value_visitor *visit, void *context)
{
    repetition_visit_starts(r, visit, context);
    for (const statement *s = r->body.statements; s < r->body.statements + r->body.count; s++) {
        statement_visit_results(s, visit, context);
        if (s->kind == STATEMENT_REPETITION)
            repetition_visit_made(s->repetition, visit, context);
    }
}

bool nest_reads(const nest *n, const value *v)
{
    for (int r = 1; r < n->reference_count; r++)
        if (n->references[r].value == v)
            return true;
    return false;
}

position statement_position(const statement *s)
{
    switch (s->kind) {
    case STATEMENT_NEST:
        return s->nest->at;
    case STATEMENT_DERIVATIVE:
        return s->derivative->at;
    case STATEMENT_CALL:
        return s->call->at;
    case STATEMENT_REPETITION:
        return s->repetition->at;
    case STATEMENT_DETACH:
        break;
    }
    return NOWHERE;
}

/* A value that is needed makes its maker run, which needs others in turn. Each is followed once. */
typedef struct origin {
    struct origin *next_pending;
    const statement *maker;       /* or the block that carries it */
    const carried_value *carried; /* if it is an `inside` or a `final` */
    const value *was;             /* if it is restored */
    bool needed;
} origin;

typedef struct {
    table origins; /* by value id; not a list of all values, since each of many small blocks has a search */
    const statement *current;
    origin *pending;
    bool found;
} search;

static origin *origin_of(search *s, const value *v)
{
    void **slot = table_slot(&s->origins, &v->id, sizeof v->id);
    if (!*slot)
        *slot = ARENA_NEW(s->origins.arena, origin, 1);
    return *slot;
}

static void note_maker(void *context, const value *v)
{
    search *s = context;
    origin_of(s, v)->maker = s->current;
}

static void note_makers(search *s, const block *b)
{
    for (int k = 0; k < b->count; k++) {
        s->current = &b->statements[k];
        statement_visit_results(s->current, note_maker, s);
        if (s->current->kind != STATEMENT_REPETITION)
            continue;
        const repetition *r = s->current->repetition;
        for (int c = 0; c < r->carried_count; c++)
            *origin_of(s, r->carried[c].inside) = *origin_of(s, r->carried[c].final) =
                (origin){.maker = s->current, .carried = &r->carried[c]};
        for (int each = 0; each < r->restored_count; each++)
            origin_of(s, r->restored[each].value)->was = r->restored[each].was;
        note_makers(s, &r->body);
    }
}

static void need(void *context, const value *v)
{
    search *s = context;
    origin *o = origin_of(s, v);
    if (o->needed)
        return;
    o->needed = true;
    o->next_pending = s->pending;
    s->pending = o;
}

static void need_sources(search *s, const origin *o)
{
    visit_if_there(o->was, need, s);
    if (o->carried) {
        visit_if_there(o->carried->initial, need, s);
        need(s, o->carried->next);
    }
    if (o->maker && o->maker->kind == STATEMENT_REPETITION) {
        visit_if_there(o->maker->repetition->reverses, need, s);
        fixpoint_visit_reads(o->maker->repetition, need, s);
        if (o->maker->repetition->until)
            visit_nest_reads(o->maker->repetition->until, need, s);
    } else if (o->maker) {
        statement_visit_reads(o->maker, need, s);
    }
}

static void note_if_needed(void *context, const value *v)
{
    search *s = context;
    s->found |= origin_of(s, v)->needed;
}

static block live_part(arena *a, search *s, const block *b);

static repetition *live_repetition(arena *a, search *s, const repetition *whole)
{
    repetition *r = ARENA_COPY(a, whole, 1);
    r->carried = NULL;
    r->carried_count = 0;
    for (int c = 0; c < whole->carried_count; c++)
        if (origin_of(s, whole->carried[c].inside)->needed || origin_of(s, whole->carried[c].final)->needed)
            *ARENA_PUSH(a, r->carried, r->carried_count) = whole->carried[c];
    r->restored = NULL;
    r->restored_count = 0;
    for (int k = 0; k < whole->restored_count; k++)
        if (origin_of(s, whole->restored[k].value)->needed)
            *ARENA_PUSH(a, r->restored, r->restored_count) = whole->restored[k];
    r->body = live_part(a, s, &whole->body);
    return r;
}

static block live_part(arena *a, search *s, const block *b)
{
    block live = {0};
    for (int k = 0; k < b->count; k++) {
        statement kept = b->statements[k];
        s->found = kept.kind == STATEMENT_DETACH && origin_of(s, kept.detached)->needed;
        statement_visit_results(&kept, note_if_needed, s);
        if (!s->found)
            continue;
        if (kept.kind == STATEMENT_REPETITION)
            kept.repetition = live_repetition(a, s, kept.repetition);
        *ARENA_PUSH(a, live.statements, live.count) = kept;
    }
    return live;
}

static search start_search(arena *scratch, const block *b)
{
    search s = {.origins.arena = scratch};
    note_makers(&s, b);
    return s;
}

static void follow_needs(search *s)
{
    while (s->pending) {
        const origin *o = s->pending;
        s->pending = o->next_pending;
        need_sources(s, o);
    }
}

block program_live_body(arena *a, const program *p)
{
    arena scratch = {0};
    search s = start_search(&scratch, &p->body);
    for (int o = 0; o < p->output_count; o++)
        need(&s, p->outputs[o]);
    follow_needs(&s);

    const block live = live_part(a, &s, &p->body);
    arena_free(&scratch);
    return live;
}

repetition *repetition_replayed_part(arena *a, const repetition *r, const repetition *reverse)
{
    repetition untested = *r;
    untested.until = NULL;
    const lasting_reads lasting = history_lasting_reads(a, r);
    untested.body = history_read_from_final(a, &r->body, &lasting);

    arena scratch = {0};
    search s = start_search(&scratch, &(block){1, &(statement){.kind = STATEMENT_REPETITION, .repetition = &untested}});
    for (int c = 0; c < r->carried_count; c++)
        *origin_of(&s, r->carried[c].final) = (origin){0};
    for (int k = 0; k < reverse->restored_count; k++)
        need(&s, reverse->restored[k].was);
    follow_needs(&s);
    for (int c = 0; c < r->carried_count; c++)
        origin_of(&s, r->carried[c].final)->needed = false;

    repetition *part = live_repetition(a, &s, &untested);
    arena_free(&scratch);
    return part;
}
