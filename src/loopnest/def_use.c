#include "loopnest/def_use.h"

typedef struct {
    def_use *found;
    int place;
} cursor;

static value_use *use_of(def_use *d, const value *v)
{
    void **slot = table_slot(&d->by_value, &v->id, sizeof v->id);
    if (!*slot) {
        *slot = ARENA_COPY(d->arena, (&(value_use){.value = v, .number = d->all.count, .maker = -1}), 1);
        *ARENA_PUSH(d->arena, d->all.uses, d->all.count) = *slot;
    }
    return *slot;
}

static void note_read(void *context, const value *v)
{
    const cursor *at = context;
    value_use *u = use_of(at->found, v);
    if (u->reader_count && u->readers[u->reader_count - 1] == at->place)
        return;

    use_list *reads = &at->found->reads[at->place];
    *ARENA_PUSH(at->found->arena, u->readers, u->reader_count) = at->place;
    *ARENA_PUSH(at->found->arena, reads->uses, reads->count) = u;
}

static void note_result(void *context, const value *v)
{
    const cursor *at = context;
    value_use *u = use_of(at->found, v);
    use_list *results = &at->found->results[at->place];
    u->maker = at->place;
    *ARENA_PUSH(at->found->arena, results->uses, results->count) = u;
}

static void note_event(def_use *d, const event *e, int place)
{
    event_visit_reads(e, note_read, &(cursor){d, place});
    event_visit_results(e, note_result, &(cursor){d, place});

    const statement *s = &e->statement;
    if (s->kind == STATEMENT_NEST)
        d->results[place].uses[0]->nest = s->nest;
    for (int k = 0; s->kind == STATEMENT_CALL && k < s->call->result_count; k++)
        d->results[place].uses[k]->call = s->call;
    if (s->kind != STATEMENT_REPETITION || e->kind == EVENT_ENTER)
        return;

    const repetition *r = s->repetition;
    for (int k = 0; k < r->carried_count; k++) {
        value_use *u = use_of(d, e->kind == EVENT_TEST ? r->carried[k].inside : r->carried[k].final);
        u->block = r;
        u->carried = &r->carried[k];
    }
    for (int k = 0; e->kind == EVENT_TEST && k < r->restored_count; k++)
        use_of(d, r->restored[k].value)->was = r->restored[k].was;
}

static def_use start(arena *a, int places)
{
    return (def_use){.arena = a,
                     .reads = ARENA_NEW(a, use_list, places),
                     .results = ARENA_NEW(a, use_list, places),
                     .by_value.arena = a};
}

static void note_outputs(def_use *d, const program *p)
{
    for (int k = 0; k < p->output_count; k++) {
        value_use *u = use_of(d, p->outputs[k]);
        u->escapes++;
        u->is_output = true;
    }
}

def_use def_use_of_program(arena *a, const program *p, const timeline *t)
{
    def_use d = start(a, t->count);
    for (int place = 0; place < t->count; place++)
        note_event(&d, &t->events[place], place);
    note_outputs(&d, p);
    return d;
}

def_use def_use_of_block(arena *a, const program *p, const repetition *owner, block b)
{
    def_use d = start(a, b.count);
    d.block = b;
    for (int place = 0; place < b.count; place++)
        note_event(&d, &(event){.kind = EVENT_STATEMENT, .statement = b.statements[place]}, place);

    if (!owner)
        note_outputs(&d, p);
    for (int k = 0; owner && k < owner->carried_count; k++)
        use_of(&d, owner->carried[k].next)->escapes++;
    return d;
}

const value_use *def_use_find(const def_use *d, const value *v)
{
    static const value_use unused = {.number = -1, .maker = -1};
    const value_use *u = table_find(&d->by_value, &v->id, sizeof v->id);
    return u ? u : &unused;
}

nest *def_use_nest(const def_use *d, int place)
{
    return place >= 0 && d->block.statements[place].kind == STATEMENT_NEST ? d->block.statements[place].nest : NULL;
}

bool value_use_is_single(const value_use *u)
{
    return u->reader_count == 1 && !u->escapes;
}
