#include "ad/paths.h"

#include "ad/untouched.h"
#include "loopnest/def_use.h"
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
    int count;
    way *ways;
} way_list;

typedef struct {
    expansion *expansion;
    def_use uses;
    int *hazards;           /* for each place, how many places up to it make a way worse */
    int (*seen)[WAY_KINDS]; /* for each value, the number of the last search that reached it so */
    int searches;
    way *pending, *kept;
    way_list handed, entered;
} explorer;

/* From 1, in the order of the text; 0 for an input. */
static int place_of(const explorer *e, const value *v)
{
    return def_use_find(&e->uses, v)->maker + 1;
}

/* Of the values that it is computed from, some of which may be NULL. */
static int source_count(const value_use *o)
{
    if (o->nest)
        return o->nest->reference_count;
    if (o->call)
        return o->call->argument_count;
    return o->carried ? 2 : o->was != NULL;
}

static const value *source(const value_use *o, int k)
{
    if (o->nest)
        return k ? o->nest->references[k].value : o->nest->base;
    if (o->call)
        return o->call->arguments[k].value;
    if (o->was)
        return o->was;
    return k ? o->carried->next : o->carried->initial;
}

/* For the sweep that is asked, or with NULL for any. A sweep sees no earlier pass of a block that it is still in. */
static way_kind kind_of(const explorer *e, const value *v, const passage *asked)
{
    const value_use *o = def_use_find(&e->uses, v);
    const value_facts *facts = e->expansion->facts[v->id];
    if (facts->late_from && (!asked || asked - e->expansion->passages >= facts->late_from - 1))
        return WAY_LATE_DETACH;
    if (o->block && (!asked || place_of(e, asked->of) < place_of(e, o->carried->final)))
        return WAY_BLOCK;

    /* The derivative of a finished fixpoint is that of its equation, whatever steps solved it. */
    if (asked && facts->fixed_point && place_of(e, asked->of) >= place_of(e, facts->fixed_point))
        return WAY_CLEAR;
    return facts->is_update ? WAY_UPDATE : WAY_CLEAR;
}

static int *count_hazards(const explorer *e)
{
    const program *p = e->expansion->program;
    int last = 0;
    for (int id = 0; id < p->value_count; id++)
        last = place_of(e, p->values[id]) > last ? place_of(e, p->values[id]) : last;
    int *hazards = ARENA_NEW(e->expansion->arena, int, last + 1);
    for (int id = 0; id < p->value_count; id++)
        hazards[place_of(e, p->values[id])] |= kind_of(e, p->values[id], NULL) != WAY_CLEAR;
    for (int place = 1; place <= last; place++)
        hazards[place] += hazards[place - 1];
    return hazards;
}

/* An earlier pass has run all of its `detach` statements. */
static bool is_given(const explorer *e, const passage *asked, const way *w)
{
    int detached = e->expansion->facts[w->value->id]->detached;
    bool in_earlier_pass = w->kind == WAY_BLOCK && place_of(e, w->value) >= place_of(e, w->cause);
    return detached && (detached <= asked->detaches || in_earlier_pass);
}

/* Whether a pass surely writes all of the value. A fixed point that it does so for owes nothing to its start. */
static bool is_written_whole(const explorer *e, const value *v)
{
    for (;;) {
        const value_use *o = def_use_find(&e->uses, v);
        const nest *n = o->nest;
        if (o->carried && v == o->carried->final && !o->block->until && o->block->passes)
            v = o->carried->next;
        else if (!n)
            return o->call && !call_moves_window(o->call) && o->call->kind != CALL_SCATTER;
        else if (!n->base ||
                 (!untouched_may_keep(n) && !n->constraint_count && reference_fills_array(&n->references[0], n)))
            return true;
        else
            v = n->base;
    }
}

static way worst_way(explorer *e, const passage *asked)
{
    int start = place_of(e, asked->by), end = place_of(e, asked->of), count = 0;
    way worst = {0};
    if (end <= start || e->hazards[end] == e->hazards[start])
        return worst;
    e->searches++;
    e->pending[count++] = (way){.value = asked->of};
    while (count) {
        way w = e->pending[--count];
        const value_use *o = def_use_find(&e->uses, w.value);
        e->expansion->steps++;
        if (w.value == asked->by && w.kind > worst.kind)
            worst = w;
        if (place_of(e, w.value) <= start || is_given(e, asked, &w))
            continue;
        if (kind_of(e, w.value, asked) > w.kind)
            w = (way){.kind = kind_of(e, w.value, asked), .cause = w.value};
        const bool forgets_start =
            o->carried && o->block->fixpoint && w.kind != WAY_BLOCK && is_written_whole(e, o->carried->next);
        for (int k = forgets_start; k < source_count(o); k++) {
            w.value = source(o, k);
            if (w.value && e->seen[w.value->id][w.kind] != e->searches) {
                e->seen[w.value->id][w.kind] = e->searches;
                e->pending[count++] = w;
            }
        }
    }
    return worst;
}

/* Follows the pending ways back as far as the target's place, and returns the one that reaches it, if any. If the
 * target is a block's value, the ways that end in another that the block hands on at the same time go on in `handed`,
 * and those that leave the block by its start go on in `entered`. Each of those has the value where it did so as its
 * cause. */
static way search_back(explorer *e, int count, const value *target, int detaches)
{
    const value_use *goal = def_use_find(&e->uses, target);
    way found = {0};
    e->searches++;
    e->handed.count = e->entered.count = 0;
    while (count) {
        way w = e->pending[--count];
        const value_use *o = def_use_find(&e->uses, w.value);
        const int detached = e->expansion->facts[w.value->id]->detached;
        e->expansion->steps++;
        found = w.value == target ? w : found;
        if (w.value == target || (detached && detached <= detaches))
            continue;

        const value *cause = w.cause ? w.cause : w.value;
        const bool is_beside = o->block && o->block == goal->block && o->maker == goal->maker;
        if (is_beside)
            e->handed.ways[e->handed.count++] = (way){.value = o->carried->next, .cause = cause};
        if (is_beside && o->carried->initial)
            e->entered.ways[e->entered.count++] = (way){.value = o->carried->initial, .cause = cause};
        if (o->maker < goal->maker)
            e->entered.ways[e->entered.count++] = (way){.value = w.value, .cause = cause};

        for (int k = 0; o->maker > goal->maker && k < source_count(o); k++) {
            w.value = source(o, k);
            if (w.value && e->seen[w.value->id][WAY_CLEAR] != e->searches) {
                e->seen[w.value->id][WAY_CLEAR] = e->searches;
                e->pending[count++] = w;
            }
        }
    }
    return found;
}

static way search_on(explorer *e, const way_list *from, const value *target, int detaches)
{
    memcpy(e->pending, from->ways, (size_t)from->count * sizeof *e->pending);
    return search_back(e, from->count, target, detaches);
}

/* After a search for the target: the end of a pass hands on new values, which hide that one of them was computed from
 * another. Returns such a value that the search met and that came of the target, or NULL. */
static const value *handed_reader(explorer *e, const value *target)
{
    const value_use *o = def_use_find(&e->uses, target);
    if (!o->block || o->block->passes < (target == o->carried->inside ? 2 : 1))
        return NULL;
    while (e->handed.count) {
        target = o->carried->next;
        const way found = search_on(e, &e->handed, target, INT_MAX);
        o = def_use_find(&e->uses, target);
        if (found.value || !o->block || target == o->carried->inside)
            return found.cause;
    }
    return NULL;
}

/* The start of a block hides in the same way what was computed before it, from the value that the variable starts with.
 * Blocks are left one at a time, since the variable may be carried by each. */
static bool check_hidden_readers(explorer *e, const passage *asked)
{
    expansion *x = e->expansion;
    const char *by = asked->by->array->name;
    const value *target = asked->by;
    way_list starts = {1, &(way){.value = asked->of}};
    while (target && (target != asked->by || def_use_find(&e->uses, target)->block)) {
        const value *reader = search_on(e, &starts, target, asked->detaches).cause;
        if (reader)
            return DIAG_FAIL(x->diag, HBLTILE_UNSUPPORTED, asked->derivative->at,
                             "this derivative cannot pass through '%s', which was computed from '%s' before the block "
                             "that changes it; compute '%s' again before it, or write 'detach %s' to treat it as given",
                             reader->array->name, by, reader->array->name, reader->array->name);

        starts = (way_list){e->entered.count, e->kept};
        memcpy(e->kept, e->entered.ways, (size_t)starts.count * sizeof *e->kept);
        reader = handed_reader(e, target);
        if (reader)
            return DIAG_FAIL(x->diag, HBLTILE_UNSUPPORTED, asked->derivative->at,
                             "this derivative cannot pass through '%s', since the pass that computed it from '%s' has "
                             "ended; compute '%s' again before it, or write 'detach %s' to treat it as given",
                             reader->array->name, by, reader->array->name, reader->array->name);

        const carried_value *c = def_use_find(&e->uses, target)->carried;
        target = c && target == c->inside ? c->initial : NULL;
    }
    return true;
}

static bool refuse_update(const explorer *e, const derivative *d, const value *update)
{
    const value_use *o = def_use_find(&e->uses, update);
    const char *name = update->array->name;
    return DIAG_FAIL(
        e->expansion->diag, HBLTILE_INVALID, d->at,
        "this derivative meets the update of '%s' on line %d, which came from another derivative; write "
        "'detach %s' after it to treat the new value as given, or 'through %s' to differentiate the update",
        name, o->nest ? o->nest->at.line : o->call->at.line, name, name);
}

bool paths_check(expansion *x, crossing *found)
{
    const int values = x->program->value_count;
    const timeline t = timeline_of(x->arena, x->program);
    explorer e = {.expansion = x,
                  .uses = def_use_of_program(x->arena, x->program, &t),
                  .seen = arena_alloc(x->arena, (size_t)values, sizeof *e.seen),
                  .pending = ARENA_NEW(x->arena, way, (size_t)values * WAY_KINDS + 1),
                  .kept = ARENA_NEW(x->arena, way, (size_t)values * 2),
                  .handed.ways = ARENA_NEW(x->arena, way, (size_t)values * 2),
                  .entered.ways = ARENA_NEW(x->arena, way, (size_t)values * 2)};
    e.hazards = count_hazards(&e);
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
            *found = (crossing){d, def_use_find(&e.uses, worst.cause)->block, worst.cause};
            return true;
        }
        if (worst.kind == WAY_UPDATE)
            return refuse_update(&e, d, worst.cause);
        if (!check_hidden_readers(&e, &x->passages[k]))
            return false;
    }
    return true;
}
