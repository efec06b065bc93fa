#include "ad/memory/release.h"

typedef struct {
    const survey *survey;
    bool *placed;
    int *unread; /* by use: the readers that are not placed yet */
    block order;
} scheduler;

/* Each reader that is left gets an equal share of the credit for freeing a value. */
static bool pays_now(const scheduler *s, int place)
{
    const nest *n = survey_nest(s->survey, place);
    if (!n || s->placed[place] || (n->base && s->unread[survey_use(s->survey, n->base)->number] > 1))
        return false;
    const use_list *reads = &s->survey->reads[place];
    double freed = 0;
    for (int k = 0; k < reads->count; k++) {
        const value_use *u = reads->uses[k];
        if (u->maker >= 0 && !s->placed[u->maker])
            return false;
        freed += u->escapes ? 0 : u->bytes / s->unread[u->number];
    }
    return 2 * survey_array_bytes(n->references[0].value->array) <= freed;
}

static void place_statement(scheduler *s, int place)
{
    s->placed[place] = true;
    s->order.statements[s->order.count++] = s->survey->block.statements[place];
    for (int k = 0; k < s->survey->reads[place].count; k++)
        s->unread[s->survey->reads[place].uses[k]->number]--;
}

block release_early(const survey *v)
{
    const int count = v->block.count;
    scheduler s = {v,
                   ARENA_NEW(v->arena, bool, count),
                   ARENA_NEW(v->arena, int, v->all.count),
                   {0, ARENA_NEW(v->arena, statement, count)}};
    int *places = ARENA_NEW(v->arena, int, count);
    for (int k = 0; k < v->all.count; k++)
        s.unread[k] = v->all.uses[k]->reader_count;
    for (int next = 0, followed = 0; next < count; next++) {
        if (s.placed[next])
            continue;
        places[s.order.count] = next;
        place_statement(&s, next);
        for (; followed < s.order.count; followed++) {
            const use_list *results = &v->results[places[followed]];
            for (int k = 0; k < results->count; k++)
                for (int r = 0; r < results->uses[k]->reader_count; r++) {
                    const int reader = results->uses[k]->readers[r];
                    if (!pays_now(&s, reader))
                        continue;
                    places[s.order.count] = reader;
                    place_statement(&s, reader);
                }
        }
    }
    return s.order;
}
