#include "ad/paths.h"

#include "ad/origins.h"
#include "ad/untouched.h"
#include "loopnest/draft.h"

#include <limits.h>
#include <string.h>

/* The worst that a way has passed so far, going backward from the result. */
typedef enum { WAY_CLEAR, WAY_UPDATE, WAY_BLOCK, WAY_LATE_DETACH, WAY_KINDS } way_kind;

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
    way *pending, *beside;
} explorer;

/* For the sweep that is asked, or with NULL for any. A sweep sees no earlier pass of a block that it is still in. */
static way_kind kind_of(const explorer *e, const value *v, const passage *asked)
{
    const origin *o = &e->origins[v->id];
    const value_facts *facts = e->expansion->facts[v->id];
    if (facts->late_from && (!asked || asked - e->expansion->passages >= facts->late_from - 1))
        return WAY_LATE_DETACH;
    if (o->block && (!asked || e->origins[asked->of->id].place < e->origins[o->carried->final->id].place))
        return WAY_BLOCK;
    return facts->is_update ? WAY_UPDATE : WAY_CLEAR;
}

static int *count_hazards(const explorer *e)
{
    const program *p = e->expansion->program;
    int last = 0;
    for (int id = 0; id < p->value_count; id++)
        last = e->origins[id].place > last ? e->origins[id].place : last;
    int *hazards = ARENA_NEW(e->expansion->arena, int, last + 1);
    for (int id = 0; id < p->value_count; id++)
        hazards[e->origins[id].place] |= kind_of(e, p->values[id], NULL) != WAY_CLEAR;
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
        if (kind_of(e, w.value, asked) > w.kind)
            w = (way){.kind = kind_of(e, w.value, asked), .cause = w.value};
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

/* Follows the pending ways back as far as the target's place. Returns the one that reaches it, if any. Those that end
 * in another value that its block hands on at the same time are added to `beside`. */
static way search_back(explorer *e, int count, const value *target, int detaches, way *beside, int *beside_count)
{
    const origin *goal = &e->origins[target->id];
    way found = {0};
    e->searches++;
    while (count) {
        way w = e->pending[--count];
        const origin *o = &e->origins[w.value->id];
        const int detached = e->expansion->facts[w.value->id]->detached;
        e->expansion->steps++;
        found = w.value == target ? w : found;
        if (w.value == target || (detached && detached <= detaches))
            continue;
        if (o->block && o->block == goal->block && o->place == goal->place)
            beside[(*beside_count)++] = (way){.value = o->carried->next, .cause = w.cause ? w.cause : w.value};
        for (int k = 0; o->place > goal->place && k < origin_source_count(o); k++) {
            w.value = origin_source(o, k);
            if (w.value && e->seen[w.value->id][WAY_CLEAR] != e->searches) {
                e->seen[w.value->id][WAY_CLEAR] = e->searches;
                e->pending[count++] = w;
            }
        }
    }
    return found;
}

/* The end of a pass hands on new values, which hide that one of them was computed from another. Returns such a value
 * that the result reads and that came of the variable, or NULL. */
static const value *hidden_reader(explorer *e, const passage *asked, bool *has_other_way)
{
    const origin *o = &e->origins[asked->by->id];
    if (!o->block || o->block->passes < (asked->by == o->carried->inside ? 2 : 1))
        return NULL;
    int count = 0;
    e->pending[0] = (way){.value = asked->of};
    *has_other_way = search_back(e, 1, asked->by, asked->detaches, e->beside, &count).value;
    while (count) {
        const value *target = o->carried->next;
        const int starts = count;
        memcpy(e->pending, e->beside, (size_t)starts * sizeof *e->pending);
        count = 0;
        const way found = search_back(e, starts, target, INT_MAX, e->beside, &count);
        o = &e->origins[target->id];
        if (found.value || !o->block || target == o->carried->inside)
            return found.cause;
    }
    return NULL;
}

/* Treating it as given is what an alternating method wants, unless that leaves nothing. */
static bool report_hidden(const explorer *e, const passage *asked, const value *reader, bool has_other_way)
{
    expansion *x = e->expansion;
    const char *name = reader->array->name;
    diag_set(has_other_way ? ARENA_PUSH(x->arena, x->program->warnings, x->program->warning_count) : x->diag,
             has_other_way ? HBLTILE_OK : HBLTILE_UNSUPPORTED, asked->derivative->at,
             "this derivative does not pass through '%s', since the pass that computed it from '%s' has ended; compute "
             "'%s' again before it, or write 'detach %s' to treat it as given",
             name, asked->by->array->name, name, name);
    return has_other_way;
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

bool paths_check(expansion *x, crossing *found)
{
    int values = x->program->value_count;
    explorer e = {.expansion = x,
                  .origins = origins_of(x->arena, x->program),
                  .seen = arena_alloc(x->arena, (size_t)values, sizeof *e.seen),
                  .pending = ARENA_NEW(x->arena, way, (size_t)values * WAY_KINDS + 1),
                  .beside = ARENA_NEW(x->arena, way, (size_t)values * 2)};
    e.hazards = count_hazards(&e);
    const derivative *warned = NULL;
    for (int k = 0; k < x->passage_count; k++) {
        const derivative *d = x->passages[k].derivative;
        way worst = worst_way(&e, &x->passages[k]);
        x->at = d->at;
        if (!expansion_step(x))
            return false;
        if (worst.kind == WAY_LATE_DETACH)
            return DIAG_FAIL(x->diag, HBLTILE_UNSUPPORTED, d->at,
                             "this derivative passes through '%s' in the first pass only, since the block detaches it "
                             "later; move that 'detach' before the block or after it",
                             worst.cause->array->name);
        if (worst.kind == WAY_BLOCK) {
            *found = (crossing){d, e.origins[worst.cause->id].block, worst.cause};
            return true;
        }
        bool has_other_way = false;
        const value *reader = hidden_reader(&e, &x->passages[k], &has_other_way);
        if (reader && d != warned && !report_hidden(&e, &x->passages[k], reader, has_other_way))
            return false;
        if (worst.kind == WAY_UPDATE && d != warned)
            warn(&e, d, worst.cause);
        warned = reader || worst.kind == WAY_UPDATE ? d : warned;
    }
    return true;
}
