#include "opt/memory/survey.h"

#include "loopnest/flow.h"

#include <math.h>

typedef struct {
    survey *survey;
    int place;
} surveyor;

double survey_array_bytes(const array *of)
{
    return (double)array_elements(of) * dtype_bytes(of->type);
}

static value_use *use_of(survey *s, const value *v)
{
    value_use **slot = (value_use **)table_slot(&s->by_value, &v->id, sizeof v->id);
    if (!*slot) {
        *slot = ARENA_COPY(s->arena, (&(value_use){.value = v, .number = s->all.count, .maker = -1}), 1);
        *ARENA_PUSH(s->arena, s->all.uses, s->all.count) = *slot;
    }
    return *slot;
}

static void note_read(void *context, const value *v)
{
    const surveyor *at = context;
    value_use *u = use_of(at->survey, v);
    use_list *list = &at->survey->reads[at->place];
    if (u->reader_count && u->readers[u->reader_count - 1] == at->place)
        return;
    *ARENA_PUSH(at->survey->arena, u->readers, u->reader_count) = at->place;
    *ARENA_PUSH(at->survey->arena, list->uses, list->count) = u;
}

static void note_result(void *context, const value *v)
{
    const surveyor *at = context;
    value_use *u = use_of(at->survey, v);
    use_list *list = &at->survey->results[at->place];
    u->maker = at->place;
    u->bytes = survey_array_bytes(v->array);
    *ARENA_PUSH(at->survey->arena, list->uses, list->count) = u;
}

survey survey_of(arena *a, const program *p, const repetition *owner, block b)
{
    survey s = {.arena = a, .block = b, .by_value.arena = a};
    s.reads = ARENA_NEW(a, use_list, b.count);
    s.results = ARENA_NEW(a, use_list, b.count);
    for (surveyor at = {&s, 0}; at.place < b.count; at.place++) {
        statement_visit_reads(&b.statements[at.place], note_read, &at);
        statement_visit_results(&b.statements[at.place], note_result, &at);
    }
    for (int k = 0; k < (owner ? owner->carried_count : p->output_count); k++) {
        value_use *u = use_of(&s, owner ? owner->carried[k].next : p->outputs[k]);
        u->escapes = true;
        u->bytes = owner ? u->bytes : 0;
    }
    return s;
}

value_use *survey_use(const survey *s, const value *v)
{
    return table_find(&s->by_value, &v->id, sizeof v->id);
}

nest *survey_nest(const survey *s, int place)
{
    return place >= 0 && s->block.statements[place].kind == STATEMENT_NEST ? s->block.statements[place].nest : NULL;
}

double survey_inner_peak(arena *a, const program *p, const statement *own)
{
    if (own->kind != STATEMENT_REPETITION)
        return 0;
    const survey inner = survey_of(a, p, own->repetition, own->repetition->body);
    return survey_peak(&inner, p);
}

double survey_peak(const survey *s, const program *p)
{
    double *freed = ARENA_NEW(s->arena, double, s->block.count), held = 0, peak = 0;
    for (int place = 0; place < s->block.count; place++) {
        for (int k = 0; k < s->results[place].count; k++) {
            const value_use *u = s->results[place].uses[k];
            held += u->bytes;
            freed[u->reader_count ? u->readers[u->reader_count - 1] : place] += u->escapes ? 0 : u->bytes;
        }
        peak = fmax(peak, held + survey_inner_peak(s->arena, p, &s->block.statements[place]));
        held -= freed[place];
    }
    return peak;
}

bool survey_enters(const statement *own)
{
    return own->kind == STATEMENT_REPETITION && !own->repetition->record && !own->repetition->reverses;
}
