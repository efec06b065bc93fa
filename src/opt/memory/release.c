#include "opt/memory/release.h"

#include <stdlib.h>

typedef struct {
    const def_use *def_use;
    bool *placed;
    int *unread; /* by use: the readers that are not placed yet */
    block order;
} scheduler;

/* Each reader that is left gets an equal share of the credit for freeing a value. */
static bool pays_now(const scheduler *s, int place)
{
    const nest *n = def_use_nest(s->def_use, place);
    if (!n || s->placed[place] || (n->base && s->unread[def_use_find(s->def_use, n->base)->number] > 1))
        return false;
    const use_list *reads = &s->def_use->reads[place];
    double freed = 0;
    for (int k = 0; k < reads->count; k++) {
        const value_use *u = reads->uses[k];
        if (u->maker >= 0 && !s->placed[u->maker])
            return false;
        freed += u->escapes ? 0 : peak_temporary_bytes(u) / s->unread[u->number];
    }
    return 2 * peak_array_bytes(n->references[0].value->array) <= freed;
}

static void place_statement(scheduler *s, int place)
{
    s->placed[place] = true;
    s->order.statements[s->order.count++] = s->def_use->block.statements[place];
    for (int k = 0; k < s->def_use->reads[place].count; k++)
        s->unread[s->def_use->reads[place].uses[k]->number]--;
}

static block hoist_reducers(const def_use *v)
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

typedef struct {
    const nest *nest;
    int ready; /* the place of the last of its operands to be made */
    int place;
} term;

static int by_readiness(const void *left, const void *right)
{
    const term *s = left, *t = right;
    return s->ready != t->ready ? s->ready - t->ready : s->place - t->place;
}

static bool is_term(const nest *n)
{
    return n && n->reduce == REDUCE_SUM && (n->accumulates || !n->base) && !n->references[0].value->array->symmetry;
}

/* The place of the term that is added to this one's result, which nothing else sees; or -1. */
static int next_term(const def_use *v, int place)
{
    const value_use *u = v->results[place].uses[0];
    const array *from = u->value->array;
    const nest *next = value_use_is_single(u) ? def_use_nest(v, u->readers[0]) : NULL;
    if (!is_term(next) || next->base != u->value || nest_reads(next, u->value))
        return -1;
    const array *to = next->references[0].value->array;
    return from->type == to->type && from->padded == to->padded ? u->readers[0] : -1;
}

static term term_at(const def_use *v, int place)
{
    term t = {def_use_nest(v, place), -1, place};
    for (int r = 1; r < t.nest->reference_count; r++) {
        const int maker = def_use_find(v, t.nest->references[r].value)->maker;
        t.ready = maker > t.ready ? maker : t.ready;
    }
    return t;
}

/* The terms of each sum trade places, so that none waits for one that is ready later. The k-th to be ready is so no
 * later than all of the first k were, so it can stand where the k-th stood. */
static block order_terms(const def_use *v)
{
    const int count = v->block.count;
    const block ordered = {count, ARENA_COPY(v->arena, v->block.statements, count)};
    term *terms = ARENA_NEW(v->arena, term, count);
    bool *seen = ARENA_NEW(v->arena, bool, count);
    for (int first = 0; first < count; first++) {
        if (seen[first] || !is_term(def_use_nest(v, first)))
            continue;
        size_t length = 0;
        for (int place = first; place >= 0; place = next_term(v, place)) {
            seen[place] = true;
            terms[length++] = term_at(v, place);
        }
        qsort(terms, length, sizeof *terms, by_readiness);
        const term *t = terms;
        for (int place = first; place >= 0; place = next_term(v, place), t++) {
            if (t->place == place)
                continue;
            const nest *old = def_use_nest(v, place);
            nest *n = ordered.statements[place].nest = nest_copy(v->arena, t->nest);
            n->references[0].value = old->references[0].value;
            n->base = old->base;
            n->accumulates = old->accumulates;
        }
    }
    return ordered;
}

block release_early(arena *a, const program *p, const repetition *owner, block b)
{
    const def_use as_written = def_use_of_block(a, p, owner, b),
                  ordered = def_use_of_block(a, p, owner, order_terms(&as_written));
    return hoist_reducers(&ordered);
}
