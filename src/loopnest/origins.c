#include "loopnest/origins.h"

static void record_block(origin *origins, const block *b, int *place);

static void record_repetition(origin *origins, const repetition *r, int *place)
{
    int start = *place;
    record_block(origins, &r->body, place);
    ++*place;
    for (const restored_value *each = r->restored; each < r->restored + r->restored_count; each++)
        origins[each->value->id] = (origin){.place = start, .was = each->was};
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++) {
        origins[c->inside->id] = (origin){.place = start, .block = r, .carried = c};
        origins[c->final->id] = (origin){.place = *place, .block = r, .carried = c};
    }
}

static void record_block(origin *origins, const block *b, int *place)
{
    for (int k = 0; k < b->count; k++) {
        const statement *s = &b->statements[k];
        ++*place;
        if (s->kind == STATEMENT_NEST)
            origins[s->nest->references[0].value->id] = (origin){.place = *place, .nest = s->nest};
        else if (s->kind == STATEMENT_REPETITION)
            record_repetition(origins, s->repetition, place);
        else if (s->kind == STATEMENT_CALL)
            for (int r = 0; r < s->call->result_count; r++)
                origins[s->call->results[r].value->id] = (origin){.place = *place, .call = s->call};
    }
}

origin *origins_of(arena *a, const program *p)
{
    origin *origins = ARENA_NEW(a, origin, p->value_count);
    int place = 0;
    record_block(origins, &p->body, &place);
    return origins;
}

int origin_source_count(const origin *o)
{
    return o->nest ? o->nest->reference_count : o->call ? o->call->argument_count : o->carried ? 2 : o->was != NULL;
}

const value *origin_source(const origin *o, int k)
{
    if (o->nest)
        return k ? o->nest->references[k].value : o->nest->base;
    if (o->call)
        return o->call->arguments[k].value;
    if (o->was)
        return o->was;
    return k ? o->carried->next : o->carried->initial;
}
