#include "opt/fusion/ideal/lifetimes.h"

#include "base/integer.h"

#include <math.h>
#include <stdlib.h>

enum { LEAST_BUDGET_RATIO = 256 }; /* of the largest family to the least budget */

typedef struct {
    lifetimes *lifetimes;
    int now;
    bool found;
    bool *is_wanted; /* by value */
    int *seen_at;    /* by value: the last time that it was counted, plus 1 */
} survey;

static void note_wanted(void *context, const value *v)
{
    ((survey *)context)->is_wanted[v->id] = true;
}

static void ask_if_wanted(void *context, const value *v)
{
    survey *s = context;
    s->found |= s->is_wanted[v->id];
}

static int outermost_block(const timeline *t, int time)
{
    while (t->events[time].block >= 0)
        time = t->events[time].block;
    return time;
}

/* A block is needed whole, or not at all. Its results come from its last event. */
static void find_needed(survey *s)
{
    const timeline *t = s->lifetimes->timeline;
    for (int last = t->count - 1; last >= 0;) {
        const int first = outermost_block(t, last);
        s->found = false;
        event_visit_results(&t->events[last], ask_if_wanted, s);
        for (int time = first; time <= last; time++)
            s->found |= s->lifetimes->nests[time].always_runs;
        for (; last >= first; last--) {
            s->lifetimes->is_needed[last] = s->found;
            if (s->found)
                event_visit_reads(&t->events[last], note_wanted, s);
        }
    }
}

static void note_read(void *context, const value *v)
{
    survey *s = context;
    const timeline *t = s->lifetimes->timeline;
    lifetime *own = &s->lifetimes->values[v->id];
    own->users += s->seen_at[v->id] != s->now + 1;
    s->seen_at[v->id] = s->now + 1;
    if (own->first < 0)
        own->first = outermost_block(t, s->now);
    own->last = (int)max64(own->last, timeline_reach(t, v, s->now));
}

static void note_made(void *context, const value *v)
{
    const survey *s = context;
    lifetime *own = &s->lifetimes->values[v->id];
    own->first = own->last = s->now;
}

static int family_of(const lifetimes *l, int id)
{
    while (l->values[id].family != id)
        id = l->values[id].family = l->values[l->values[id].family].family;
    return id;
}

static void join(const lifetimes *l, const value *one, const value *other)
{
    if (!one || !other)
        return;
    const int x = family_of(l, one->id), y = family_of(l, other->id);
    l->values[max64(x, y)].family = (int)min64(x, y);
}

static void join_families(const lifetimes *l, const event *e)
{
    if (e->statement.kind == STATEMENT_NEST)
        join(l, e->statement.nest->base, e->statement.nest->references[0].value);
    for (int k = 0; e->kind == EVENT_ENTER && k < e->statement.repetition->carried_count; k++) {
        const carried_value *c = &e->statement.repetition->carried[k];
        join(l, c->inside, c->initial);
        join(l, c->inside, c->next);
        join(l, c->inside, c->final);
    }
}

static void note_in_family(void *context, const value *v)
{
    const survey *s = context;
    const event *e = &s->lifetimes->timeline->events[s->now];
    value_family *f = &s->lifetimes->families[s->lifetimes->values[v->id].family];
    f->events += s->seen_at[v->id] == -s->now - 1 ? 0 : 1 + (e->block >= 0);
    s->seen_at[v->id] = -s->now - 1;
    f->must_leave |= e->statement.kind == STATEMENT_CALL;
}

static void describe_families(survey *s)
{
    lifetimes *l = s->lifetimes;
    for (int id = 0; id < l->program->value_count; id++) {
        lifetime *v = &l->values[id];
        v->family = family_of(l, id);
        value_family *f = &l->families[v->family];
        if (v->family == id)
            *f = (value_family){.first = l->timeline->count, .last = -1};
        if (v->last < 0)
            continue;
        f->first = (int)min64(f->first, v->first);
        f->last = (int)max64(f->last, v->last);
        f->bytes = fmax(f->bytes, lifetime_bytes(v));
        f->traffic_bytes += ((l->timeline->made_at[id] < 0) + v->is_output) * lifetime_bytes(v);
        v->next_born = l->first_born[v->first];
        l->first_born[v->first] = id;
    }

    for (s->now = 0; s->now < l->timeline->count; s->now++) {
        const event *e = &l->timeline->events[s->now];
        if (!l->is_needed[s->now])
            continue;
        event_visit_reads(e, note_in_family, s);
        event_visit_results(e, note_in_family, s);
        for (int k = 0; e->kind == EVENT_ENTER && k < e->statement.repetition->restored_count; k++) {
            const restored_value *r = &e->statement.repetition->restored[k];
            l->families[l->values[r->was->id].family].must_leave = true;
            l->families[l->values[r->value->id].family].must_leave = true;
        }
    }
}

static bool reads_only_own_element(const nest *n, const value *v)
{
    for (int r = 1; r < n->reference_count; r++)
        if (n->references[r].value == v &&
            !reference_equal(&n->references[r], &(reference){v, n->references[0].subscripts}))
            return false;
    return true;
}

static void describe_result(const lifetimes *l, int time)
{
    const nest *n = l->nests[time].looped;
    lifetime *result = &l->values[n->references[0].value->id];
    const lifetime *base = &l->values[n->base->id];
    result->takes_over =
        base->users == 1 && base->last == time && base->bytes >= result->bytes && reads_only_own_element(n, n->base);
}

lifetimes lifetimes_of(arena *a, const program *p, const timeline *t, const ideal_nest *nests)
{
    lifetimes l = {.program = p,
                   .timeline = t,
                   .nests = nests,
                   .is_needed = ARENA_NEW(a, bool, t->count),
                   .first_born = ARENA_NEW(a, int, t->count),
                   .values = ARENA_NEW(a, lifetime, p->value_count),
                   .families = ARENA_NEW(a, value_family, p->value_count)};
    survey s = {&l, .is_wanted = ARENA_NEW(a, bool, p->value_count), .seen_at = ARENA_NEW(a, int, p->value_count)};
    for (int id = 0; id < p->value_count; id++)
        l.values[id] =
            (lifetime){p->values[id], -1, -1, .bytes = dtype_bytes(p->values[id]->array->type), .family = id};
    for (int o = 0; o < p->output_count; o++) {
        s.is_wanted[p->outputs[o]->id] = l.values[p->outputs[o]->id].is_output = true;
        l.values[p->outputs[o]->id].users++;
    }
    find_needed(&s);

    for (s.now = 0; s.now < t->count; s.now++) {
        l.first_born[s.now] = -1;
        if (!l.is_needed[s.now])
            continue;
        event_visit_results(&t->events[s.now], note_made, &s);
        event_visit_reads(&t->events[s.now], note_read, &s);
        join_families(&l, &t->events[s.now]);
        if (nests[s.now].nest)
            l.values[nests[s.now].nest->references[0].value->id].bytes = nests[s.now].result_bytes;
    }
    for (int time = 0; time < t->count; time++)
        if (l.is_needed[time] && nests[time].nest && nests[time].looped->base)
            describe_result(&l, time);
    describe_families(&s);
    return l;
}

static bool is_worth_keeping(const lifetimes *l, int id)
{
    const value_family *f = &l->families[id];
    return l->values[id].family == id && f->events > 1 && !f->must_leave && f->last >= 0;
}

double kept_least_budget(const lifetimes *l)
{
    double largest = 0;
    for (int id = 0; id < l->program->value_count; id++)
        largest = is_worth_keeping(l, id) ? fmax(largest, l->families[id].bytes) : largest;
    return fmax(largest / LEAST_BUDGET_RATIO, 1);
}

static int by_length_of_life(const void *left, const void *right)
{
    const value_family *x = *(const value_family *const *)left, *y = *(const value_family *const *)right;
    if (x->is_brief != y->is_brief)
        return x->is_brief - y->is_brief;
    const double own = (double)(x->last - x->first) / x->events, other = (double)(y->last - y->first) / y->events;
    return own != other ? (own > other) - (own < other) : (x > y) - (x < y);
}

/* Adds the family's bytes, times the sign, at each time. Returns the most that there then is at one of those. */
static double add_family(const lifetimes *l, int family, double sign, double *bytes)
{
    const value_family *f = &l->families[family];
    double most = 0;
    for (int time = f->first; time <= f->last; time++) {
        for (int id = l->first_born[time]; id >= 0; id = l->values[id].next_born) {
            const lifetime *v = &l->values[id];
            const bool replaces = v->takes_over || l->timeline->events[time].kind == EVENT_LEAVE;
            for (int later = time + replaces; v->family == family && later <= v->last; later++)
                bytes[later] += sign * lifetime_bytes(v);
        }
        most = fmax(most, bytes[time]);
    }
    return most;
}

kept_set kept_choose(arena *a, const lifetimes *l, double budget_bytes, bool *is_all)
{
    arena scratch = {0};
    const int value_count = l->program->value_count;
    const value_family **order = ARENA_NEW(&scratch, const value_family *, value_count);
    size_t count = 0;
    for (int id = 0; id < value_count; id++)
        if (is_worth_keeping(l, id))
            order[count++] = &l->families[id];
    qsort((void *)order, count, sizeof *order, by_length_of_life);

    kept_set k = {0, ARENA_NEW(a, bool, value_count), ARENA_NEW(a, double, l->timeline->count + 1), 0};
    double *bytes = ARENA_NEW(&scratch, double, l->timeline->count);
    for (size_t place = 0; place < count; place++) {
        const int family = (int)(order[place] - l->families);
        if (order[place]->bytes > budget_bytes)
            continue;
        k.has_family[family] = add_family(l, family, 1, bytes) <= budget_bytes;
        if (!k.has_family[family])
            add_family(l, family, -1, bytes);
        k.count += k.has_family[family];
        k.traffic_bytes += k.has_family[family] ? order[place]->traffic_bytes : 0;
    }
    *is_all = (size_t)k.count == count;
    arena_free(&scratch);

    for (const lifetime *v = l->values; v != l->values + value_count; v++)
        for (int time = v->first + 1; k.has_family[v->family] && time <= v->last; time++)
            k.carried_bytes[time] += lifetime_bytes(v);
    return k;
}

bool kept_during(const lifetimes *l, const kept_set *k, const value *v, int first, int last)
{
    const int family = l->values[v->id].family;
    const value_family *f = &l->families[family];
    return k->has_family[family] && (f->first < first || f->last > last || f->traffic_bytes > 0);
}

double kept_bytes_during(const lifetimes *l, const kept_set *k, int first, int last)
{
    double bytes = k->carried_bytes[first];
    for (int time = first; time <= last; time++)
        for (int id = l->first_born[time]; id >= 0; id = l->values[id].next_born)
            if (!l->values[id].takes_over && kept_during(l, k, l->values[id].value, first, last))
                bytes += lifetime_bytes(&l->values[id]);
    return bytes;
}
