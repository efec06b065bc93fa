/* The program is first written out in the order of its text, which tells the words that each point needs. A word is an
 * input's element, or what one statement leaves in an element in one pass. The points are then sorted into the plan's
 * order. A word that nothing needs any more leaves the cache without a store, unless it is an output. */
#include "opt/fusion/ideal/simulation.h"

#include "base/integer.h"
#include "loopnest/counting/region.h"
#include "opt/fusion/draft_group.h"
#include "tiler/ideal_cache.h"
#include "tiler/simulate.h"

#include <stdlib.h>
#include <string.h>

enum {
    NO_WORD = 0,
    KEY_LENGTH = (2 * GROUP_MAX_DEPTH) + 3,
    ACCESSES_PER_POINT = 8 /* on average, at the limit */
};

typedef struct {
    int32_t terms; /* that are still to come */
    int32_t start; /* the word that its sum starts from */
    uint8_t bytes, sum_bytes;
    bool is_running, has_term, is_in_slow_memory, is_output;
} word;

typedef struct {
    int32_t key[KEY_LENGTH];
    int32_t count, first; /* of its accesses: the word that it writes, that word's start, and its reads */
} point;

/* Where a statement is in its part. */
typedef struct {
    const ideal_part *part;
    const schedule *leaf;
    int depth;
    int32_t children[GROUP_MAX_DEPTH + 1];
    int64_t steps[GROUP_MAX_DEPTH];
    int32_t point_count;
    const uint32_t *order;
} placement;

typedef struct {
    arena *arena;
    const timeline *timeline;
    const ideal_nest *nests;
    placement *placements; /* by time */
    int32_t **words_of;    /* by value id, for each element */
    int64_t *pass_of;      /* by the time of a block's ENTER */
    int32_t run;           /* of a part, counted through the whole program */
    const ideal_part *running;
    int word_count, point_count, access_count;
    word *words;
    point *points;
    int32_t *accesses;
} writer;

bool ideal_can_simulate(const timeline *t, const ideal_nest *nests, const ideal_plan *plan)
{
    double size = 0, accesses = 0;
    for (const event *e = t->events; e != t->events + t->count; e++) {
        size += (double)e->repeats;
        if (e->statement.kind == STATEMENT_CALL || (e->kind == EVENT_ENTER && e->statement.repetition->reverses))
            return false;
    }
    for (const ideal_part *part = plan->parts; part != plan->parts + plan->part_count; part++)
        for (int k = 0; part->kind != PART_CALL && k < part->count; k++) {
            const nest *n = nests[part->times[k]].nest;
            const double repeats = (double)t->events[part->times[k]].repeats, points = (double)nest_box_points(n);
            double elements = 0;
            for (int r = 0; r < n->reference_count; r++)
                elements += (double)array_elements(n->references[r].value->array) * (r ? 1 / repeats : 1);
            size += repeats * (points > elements ? points : elements);
            accesses += repeats * points * (n->reference_count + 1);
        }
    return size <= IDEAL_SIMULATION_MAX_POINTS && accesses <= (double)ACCESSES_PER_POINT * IDEAL_SIMULATION_MAX_POINTS;
}

/* The passes of a nest that differ have only the box in common. */
static void place_leaf(const writer *w, int time, placement at)
{
    nest box = *w->nests[time].nest;
    if (w->nests[time].passes_differ)
        box.constraint_count = box.exclusion_count = 0;
    at.order = simulate_point_order(w->arena, &box, at.leaf, &at.point_count);
    w->placements[time] = at;
}

static void place_node(const writer *w, const schedule *node, placement at, const int **times)
{
    if (!node->child_count) {
        at.leaf = node;
        place_leaf(w, *(*times)++, at);
        return;
    }
    at.depth = node->passes ? 0 : node->index_count;
    if (at.depth)
        at.steps[at.depth - 1] = node->loop_count ? node->loops->step : INT64_MAX;
    for (int c = 0; c < node->child_count; c++) {
        at.children[at.depth] = c;
        place_node(w, &node->children[c], at, times);
    }
}

static int32_t *words_of(writer *w, const value *v)
{
    if (w->words_of[v->id])
        return w->words_of[v->id];
    int32_t *words = w->words_of[v->id] = ARENA_NEW(w->arena, int32_t, array_elements(v->array));
    const uint8_t bytes = (uint8_t)dtype_bytes(v->array->type);
    for (int64_t k = 0; w->timeline->made_at[v->id] < 0 && k < array_elements(v->array); k++) {
        words[k] = w->word_count;
        *ARENA_PUSH(w->arena, w->words, w->word_count) = (word){.bytes = bytes, .is_in_slow_memory = true};
    }
    return words;
}

static int64_t value_at(const affine *f, const nest *n, const int64_t *at)
{
    int64_t sum = f->constant;
    for (int l = 0; l < n->loop_count; l++)
        sum += f->coefficient[l] * at[l];
    return sum;
}

/* -1 in the padding. */
static int64_t element_at(const reference *r, const nest *n, const int64_t *at)
{
    int64_t offset = 0;
    for (int axis = 0; axis < r->value->array->rank; axis++) {
        const int64_t subscript = value_at(&r->subscripts[axis], n, at);
        if (subscript < 0 || subscript >= r->value->array->shape[axis])
            return -1;
        offset = (offset * r->value->array->shape[axis]) + subscript;
    }
    return offset;
}

static bool is_in_domain(const nest *n, const int64_t *at)
{
    bool inside = true;
    for (int c = 0; c < n->constraint_count; c++)
        inside &= value_at(&n->constraints[c], n, at) >= 0;
    for (int c = 0; c < n->exclusion_count; c++)
        inside &= value_at(&n->exclusions[c], n, at) != 0;
    return inside;
}

static void set_pass_loops(const writer *w, int time, int64_t *at)
{
    const ideal_nest *s = &w->nests[time];
    for (int enter = w->timeline->events[time].block; enter >= 0; enter = w->timeline->events[enter].block) {
        const value *index = w->timeline->events[enter].statement.repetition->index;
        FOR_EACH_LOOP (l, index ? s->pass_loops : 0)
            at[l] = strcmp(s->looped->loops[l].name, index->array->name) == 0 ? w->pass_of[enter] : at[l];
    }
}

/* `own` has the loops of one pass, and `at` those and the passes. */
static void set_key(const writer *w, int time, const int64_t *own, const int64_t *at, int32_t *key)
{
    const placement *p = &w->placements[time];
    const schedule *root = &p->part->root;
    *key++ = w->run;
    if (p->part->kind == PART_TIME_TILE) {
        const nest *n = w->nests[time].looped;
        const reference *anchor = &n->references[p->part->anchors[p->children[0]]];
        const int64_t pass = w->pass_of[w->timeline->events[time].block];
        for (int k = 0; k < root->index_count; k++) {
            int64_t place = p->leaf->lags[k].forward + (pass * root->skews[k].forward);
            for (int axis = 0; axis < root->index_count; axis++)
                place += p->part->forms[k].coefficient[axis] * value_at(&anchor->subscripts[axis], n, at);
            *key++ = root->loops[k].step < INT64_MAX ? (int32_t)floor_div(place, root->loops[k].step) : 0;
        }
        *key++ = (int32_t)pass;
    }
    for (int depth = 0; depth < p->depth; depth++) {
        *key++ = p->children[depth];
        *key++ = (int32_t)(own[p->leaf->windows[depth].loop] / p->steps[depth]);
    }
    *key = p->children[p->depth];
}

static bool is_running(const ideal_part *part, const value *v)
{
    for (int k = 0; k < part->running_count; k++)
        if (part->running[k] == v)
            return true;
    return false;
}

static void add_point(writer *w, int time, const int64_t *own, const int64_t *at, int32_t *made, int32_t first_new)
{
    const ideal_nest *s = &w->nests[time];
    const nest *n = s->looped;
    const int64_t element = element_at(&n->references[0], n, at);
    if (element < 0)
        return;
    if (made[element] < first_new) {
        const word begun = {.start = n->accumulates ? made[element] : NO_WORD,
                            .bytes = (uint8_t)s->result_bytes,
                            .sum_bytes = (uint8_t)s->sum_bytes,
                            .is_running = is_running(w->placements[time].part, n->references[0].value)};
        made[element] = w->word_count;
        *ARENA_PUSH(w->arena, w->words, w->word_count) = begun;
    }
    w->words[made[element]].terms++;

    point *p = ARENA_PUSH(w->arena, w->points, w->point_count);
    *p = (point){.count = n->reference_count + 1, .first = w->access_count};
    set_key(w, time, own, at, p->key);
    *ARENA_PUSH(w->arena, w->accesses, w->access_count) = made[element];
    *ARENA_PUSH(w->arena, w->accesses, w->access_count) = NO_WORD;
    for (int r = 1; r < n->reference_count; r++) {
        const int64_t read = element_at(&n->references[r], n, at);
        *ARENA_PUSH(w->arena, w->accesses, w->access_count) =
            read < 0 ? NO_WORD : w->words_of[n->references[r].value->id][read];
    }
}

static void write_out_nest(writer *w, int time)
{
    const placement *p = &w->placements[time];
    const ideal_nest *s = &w->nests[time];
    const nest *n = s->looped;
    w->run += w->running != p->part;
    w->running = p->part;
    for (int r = 1; r < n->reference_count; r++)
        words_of(w, n->references[r].value);

    const int64_t elements = array_elements(n->references[0].value->array);
    const int32_t *base = n->base ? words_of(w, n->base) : NULL;
    int32_t *made = base ? ARENA_COPY(w->arena, base, elements) : ARENA_NEW(w->arena, int32_t, elements);
    const int32_t first_new = w->word_count;

    int64_t own[NEST_MAX_LOOPS] = {0}, at[NEST_MAX_LOOPS] = {0};
    set_pass_loops(w, time, at);
    for (int32_t k = 0; k < p->point_count; k++) {
        int64_t number = p->order[k];
        for (int l = n->loop_count - 1, kept = s->nest->loop_count; l >= 0; l--)
            if (!(s->pass_loops & LOOP_BIT(l))) {
                own[--kept] = at[l] = number % n->loops[l].extent;
                number /= n->loops[l].extent;
            }
        if (is_in_domain(n, at))
            add_point(w, time, own, at, made, first_new);
    }
    w->words_of[n->references[0].value->id] = made;
}

static void write_out(writer *w, int first, int end);

/* All carried values move at once, since one may be another's `next`. */
static void write_out_block(writer *w, int enter)
{
    const event *e = &w->timeline->events[enter];
    const repetition *r = e->statement.repetition;
    int32_t **state = ARENA_NEW(w->arena, int32_t *, r->carried_count);
    for (int k = 0; k < r->carried_count; k++)
        state[k] = r->carried[k].initial ? words_of(w, r->carried[k].initial) : NULL;

    w->running = NULL;
    for (w->pass_of[enter] = 0; w->pass_of[enter] < r->passes; w->pass_of[enter]++) {
        for (int k = 0; k < r->carried_count; k++)
            w->words_of[r->carried[k].inside->id] = state[k];
        write_out(w, enter + 2, e->leave);
        for (int k = 0; k < r->carried_count; k++)
            state[k] = words_of(w, r->carried[k].next);
        if (w->running &&
            (w->running->kind != PART_TIME_TILE || w->timeline->events[w->running->times[0]].block != enter))
            w->running = NULL;
    }
    for (int k = 0; k < r->carried_count; k++)
        w->words_of[r->carried[k].final->id] = state[k];
}

static bool has_leaf(const writer *w, int first, int last)
{
    while (first <= last && !w->placements[first].part)
        first++;
    return first <= last;
}

static void write_out(writer *w, int first, int end)
{
    for (int time = first; time < end; time++) {
        const event *e = &w->timeline->events[time];
        if (e->kind == EVENT_ENTER && has_leaf(w, time, e->leave))
            write_out_block(w, time);
        else if (w->placements[time].part)
            write_out_nest(w, time);
        time = e->kind == EVENT_ENTER ? e->leave : time;
    }
}

static int by_key(const void *left, const void *right)
{
    const point *x = left, *y = right;
    for (int k = 0; k < KEY_LENGTH; k++)
        if (x->key[k] != y->key[k])
            return x->key[k] < y->key[k] ? -1 : 1;
    return (x->first > y->first) - (x->first < y->first);
}

/* For each access, the next point with its word, or INT32_MAX. A sum's first term also needs its start. */
static const int32_t *next_uses(const writer *w)
{
    for (const point *p = w->points; p != w->points + w->point_count; p++) {
        word *made = &w->words[w->accesses[p->first]];
        w->accesses[p->first + 1] = made->start;
        made->start = NO_WORD;
    }

    int32_t *next = ARENA_NEW(w->arena, int32_t, w->access_count), *seen = ARENA_NEW(w->arena, int32_t, w->word_count);
    for (int32_t now = w->point_count - 1; now >= 0; now--) {
        const point *p = &w->points[now];
        for (int32_t k = p->first; k < p->first + p->count; k++)
            next[k] = seen[w->accesses[k]] ? seen[w->accesses[k]] : INT32_MAX;
        for (int32_t k = p->first; k < p->first + p->count; k++)
            seen[w->accesses[k]] = now;
    }
    return next;
}

typedef struct {
    ideal_cache cache;
    word *words;
    int64_t room;
    ideal_simulation found;
} machine_state;

static void evict(machine_state *s)
{
    const resident victim = evict_farthest(&s->cache);
    word *own = &s->words[victim.element];
    s->room += victim.bytes;
    if (victim.dirty && (victim.next_use < INT32_MAX || own->is_output)) {
        s->found.bytes += victim.bytes;
        own->is_in_slow_memory = true;
    }
}

static void bring_in(machine_state *s, int32_t number, int32_t now)
{
    if (number == NO_WORD || s->cache.place[number])
        return;
    const word *own = &s->words[number];
    const int bytes = own->terms ? own->sum_bytes : own->bytes;
    s->found.bytes += own->is_in_slow_memory ? bytes : 0;
    for (s->room -= bytes; s->room < 0 && s->cache.count && s->cache.heap[1].next_use > now;)
        evict(s);
    heap_settle(&s->cache, ++s->cache.count, (resident){now, number, bytes, false});
}

static void set_next_use(machine_state *s, int32_t number, int32_t next)
{
    if (number == NO_WORD || !s->cache.place[number])
        return;
    resident r = s->cache.heap[s->cache.place[number]];
    r.next_use = next;
    heap_settle(&s->cache, s->cache.place[number], r);
}

/* A sum goes on in the place of its start, so the start may leave before the sum comes. */
static void run_point(machine_state *s, const int32_t *accesses, const int32_t *next, int count, int32_t now)
{
    for (int k = 1; k < count; k++) {
        const word *read = &s->words[accesses[k]];
        s->found.is_legal &= !read->terms || (read->is_running && read->has_term);
        bring_in(s, accesses[k], now);
    }
    set_next_use(s, accesses[1], next[1]);
    bring_in(s, accesses[0], now);

    word *made = &s->words[accesses[0]];
    resident *r = &s->cache.heap[s->cache.place[accesses[0]]];
    r->dirty = made->has_term = true;
    if (--made->terms == 0) {
        s->room += r->bytes - made->bytes;
        r->bytes = made->bytes;
    }
    for (int k = 0; k < count; k++)
        set_next_use(s, accesses[k], next[k]);
}

ideal_simulation ideal_simulate(const program *p, const timeline *t, const ideal_nest *nests, const ideal_plan *plan,
                                const schedule *alone, int64_t capacity_bytes)
{
    arena a = {0};
    writer w = {.arena = &a,
                .timeline = t,
                .nests = nests,
                .placements = ARENA_NEW(&a, placement, t->count),
                .words_of = ARENA_NEW(&a, int32_t *, p->value_count),
                .pass_of = ARENA_NEW(&a, int64_t, t->count)};
    *ARENA_PUSH(&a, w.words, w.word_count) = (word){0}; /* NO_WORD */
    for (const ideal_part *part = plan->parts; part != plan->parts + plan->part_count; part++) {
        const int *times = part->times;
        if (part->kind != PART_CALL)
            place_node(&w, part->kind == PART_ALONE ? &alone[*times] : &part->root, (placement){.part = part}, &times);
    }

    write_out(&w, 0, t->count);
    for (int o = 0; o < p->output_count; o++)
        for (int64_t k = 0; w.words_of[p->outputs[o]->id] && k < array_elements(p->outputs[o]->array); k++)
            w.words[w.words_of[p->outputs[o]->id][k]].is_output = true;
    if (w.point_count)
        qsort(w.points, (size_t)w.point_count, sizeof *w.points, by_key);

    const int32_t *next = next_uses(&w);
    machine_state s = {{ARENA_NEW(&a, resident, w.word_count + 1), 0, ARENA_NEW(&a, int32_t, w.word_count)},
                       w.words,
                       capacity_bytes,
                       {.is_legal = true}};
    for (int32_t now = 0; now < w.point_count; now++)
        run_point(&s, &w.accesses[w.points[now].first], &next[w.points[now].first], w.points[now].count, now);
    while (s.cache.count)
        evict(&s);
    arena_free(&a);
    return s.found;
}
