#include "ad/paths.h"

#include "ad/origins.h"
#include "ad/untouched.h"
#include "loopnest/draft.h"

/* The worst that a way has passed so far, going backward from the result. */
typedef enum { WAY_CLEAR, WAY_UPDATE, WAY_BLOCK, WAY_KINDS } way_kind;

typedef struct {
    const value *value;
    way_kind kind;
    const value *cause;
} way;

typedef struct {
    expansion *expansion;
    const origin *origins;
    int *hazards;           /* for each place, how many places up to it make a way worse */
    int (*seen)[WAY_KINDS]; /* for each value, the number of the last search that reached it so */
    int searches;
    way *pending;
} explorer;

/* For a result at the place `end`, or -1 for any. A sweep sees no earlier pass of a block that it is still in. */
static way_kind kind_of(const explorer *e, const value *v, int end)
{
    const origin *o = &e->origins[v->id];
    if (o->block && end < e->origins[o->carried->final->id].place)
        return WAY_BLOCK;
    return e->expansion->facts[v->id]->is_update ? WAY_UPDATE : WAY_CLEAR;
}

static int *count_hazards(const explorer *e)
{
    const program *p = e->expansion->program;
    int last = 0;
    for (int id = 0; id < p->value_count; id++)
        last = e->origins[id].place > last ? e->origins[id].place : last;
    int *hazards = ARENA_NEW(e->expansion->arena, int, last + 1);
    for (int id = 0; id < p->value_count; id++)
        hazards[e->origins[id].place] |= kind_of(e, p->values[id], -1) != WAY_CLEAR;
    for (int place = 1; place <= last; place++)
        hazards[place] += hazards[place - 1];
    return hazards;
}

/* An earlier pass has run all of its `detach` statements. */
static bool is_given(const explorer *e, const passage *asked, const way *w)
{
    int detached = e->expansion->facts[w->value->id]->detached;
    bool in_earlier_pass = w->kind == WAY_BLOCK && e->origins[w->value->id].place >= e->origins[w->cause->id].place;
    return detached && (detached <= asked->detaches || in_earlier_pass);
}

/* Whether a pass surely writes all of the value. A fixed point that it does so for owes nothing to its start. */
static bool is_written_whole(const explorer *e, const value *v)
{
    for (;;) {
        const origin *o = &e->origins[v->id];
        const nest *n = o->nest;
        if (o->carried && v == o->carried->final && !o->block->until && o->block->passes)
            v = o->carried->next;
        else if (!n)
            return o->call && !call_moves_window(o->call);
        else if (!n->base ||
                 (!untouched_may_keep(n) && !n->constraint_count && reference_fills_array(&n->references[0], n)))
            return true;
        else
            v = n->base;
    }
}

static way worst_way(explorer *e, const passage *asked)
{
    int start = e->origins[asked->by->id].place, end = e->origins[asked->of->id].place, count = 0;
    way worst = {0};
    if (end <= start || e->hazards[end] == e->hazards[start])
        return worst;
    e->searches++;
    e->pending[count++] = (way){.value = asked->of};
    while (count) {
        way w = e->pending[--count];
        const origin *o = &e->origins[w.value->id];
        e->expansion->steps++;
        if (w.value == asked->by && w.kind > worst.kind)
            worst = w;
        if (o->place <= start || is_given(e, asked, &w))
            continue;
        if (kind_of(e, w.value, end) > w.kind)
            w = (way){.kind = kind_of(e, w.value, end), .cause = w.value};
        const bool forgets_start =
            o->carried && o->block->fixpoint && w.kind != WAY_BLOCK && is_written_whole(e, o->carried->next);
        for (int k = forgets_start; k < origin_source_count(o); k++) {
            w.value = origin_source(o, k);
            if (w.value && e->seen[w.value->id][w.kind] != e->searches) {
                e->seen[w.value->id][w.kind] = e->searches;
                e->pending[count++] = w;
            }
        }
    }
    return worst;
}

static bool refuse(const explorer *e, const derivative *d, const way *w)
{
    const origin *o = &e->origins[w->cause->id];
    const char *what = o->block->index ? "for" : o->block->fixpoint ? "fixpoint" : "repeat";
    return DIAG_FAIL(e->expansion->diag, HBLTILE_UNSUPPORTED, d->at,
                     "this derivative passes through the passes of the '%s' on line %d, which is not supported; "
                     "'detach %s' would treat that array as given",
                     what, o->block->at.line, w->cause->array->name);
}

static void warn(const explorer *e, const derivative *d, const value *update)
{
    program *p = e->expansion->program;
    const origin *o = &e->origins[update->id];
    diag_set(ARENA_PUSH(e->expansion->arena, p->warnings, p->warning_count), HBLTILE_OK, d->at,
             "this derivative passes through the update of '%s' on line %d, which was computed from another "
             "derivative; an alternating method writes 'detach %s' after the update",
             update->array->name, o->nest ? o->nest->at.line : o->call->at.line, update->array->name);
}

bool paths_check(expansion *x)
{
    int values = x->program->value_count;
    explorer e = {.expansion = x,
                  .origins = origins_of(x->arena, x->program),
                  .seen = arena_alloc(x->arena, (size_t)values, sizeof *e.seen),
                  .pending = ARENA_NEW(x->arena, way, (size_t)values * WAY_KINDS + 1)};
    e.hazards = count_hazards(&e);
    const derivative *warned = NULL;
    for (int k = 0; k < x->passage_count; k++) {
        const derivative *d = x->passages[k].derivative;
        way worst = worst_way(&e, &x->passages[k]);
        x->at = d->at;
        if (!expansion_step(x))
            return false;
        if (worst.kind > WAY_UPDATE)
            return refuse(&e, d, &worst);
        if (worst.kind == WAY_UPDATE && d != warned) {
            warn(&e, d, worst.cause);
            warned = d;
        }
    }
    return true;
}
