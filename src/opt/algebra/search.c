/* A walk starts by eliminating one array and goes on among its neighbours: downhill where it can, else through the
 * largest, for a few steps. It ends at the cheapest state that it met, as in Kernighan and Lin's partitioning. */
#include "opt/algebra/search.h"

#include "opt/algebra/accuracy.h"
#include "opt/algebra/inverse.h"
#include "opt/algebra/plan.h"

#include "base/integer.h"
#include "loopnest/support.h"

#include <math.h>
#include <stdlib.h>

enum {
    MAX_USERS = 32,
    MAX_CHANGED = 64,
    MAX_STEPS = 64,
    WIDTH = 3,
    MAX_CLIMBS = 4,
    MAX_SHRINKING = 16,
    MAX_ROUNDS = 6,
    SUBSTITUTION_EFFORT = 60
};

/* The model is rough, so a statement is first rewritten only for a share of its cost, and the program grows only for a
 * larger one. */
static const double MIN_GAIN = 0.02, MIN_GAIN_IF_LONGER = 0.1, ROUNDING = 1e-9;
/* Even where it is allowed, expanding a squared difference cancels digits. It must save this many times what is left of
 * the program, or of the statements concerned, or avoid an array that is this many times the largest input. */
static const double SQUARE_GAIN_OF_PROGRAM = 2, SQUARE_GAIN_OF_STATEMENTS = 32, SQUARE_AVOIDED_SIZE = 16;

typedef struct {
    graph *graph;
    int64_t effort_limit;
    int patience;    /* steps that a walk may climb before it gains */
    bool large_only; /* walks start only at arrays that are larger than their operands, and stay among large ones */
    bool squares;    /* walks start only at squares of sums, and expand them */
    double program_cost, largest_input;
    int *tried; /* by tensor, 1 more than the patience of the walks that failed since its neighbours changed */
} search;

typedef struct {
    tensor *start, *only;
    bool touches_rewritten;
    int changed_count;
    tensor *changed[MAX_CHANGED];
    int step_count;
    const tensor *steps[MAX_STEPS];
    uint64_t climbs;        /* the steps that did not lower the cost */
    bool splits[MAX_STEPS]; /* whether each multiplied the terms of a sum apart */
} walk;

bool search_is_open(const tensor *t)
{
    return t->holds && t->definition;
}

bool search_may_plan(const tensor *t)
{
    return search_is_open(t) && !accuracy_is_pinned(t);
}

static int degree_in(const tensor *user, const tensor *of)
{
    return search_is_open(user) ? polynomial_degree(user->definition, of) : 0;
}

static bool solves(const tensor *t)
{
    for (const term *each = t->definition->terms; each < t->definition->terms + t->definition->count; each++)
        for (int f = 0; f < each->factor_count; f++)
            if (each->factors[f].tensor->kind == TENSOR_INVERSE)
                return true;
    return false;
}

/* To square a solution's formula squares the condition number, which loses digits as a squared difference does. */
static bool is_squared_in(const tensor *user, const tensor *of)
{
    return degree_in(user, of) > 1 && (of->definition->count > 1 || solves(of));
}

/* Gives their number, or 0 if there are too many. */
static int list_users(graph *g, const tensor *of, tensor *only, bool squares, tensor **users)
{
    int count = 0;
    for (int k = 0; k < (only ? 1 : of->user_count); k++) {
        tensor *user = only ? only : of->users[k];
        g->effort += 2;
        if (!degree_in(user, of) || (!squares && is_squared_in(user, of)) || !accuracy_may_substitute(g, user, of))
            continue;
        int place = 0;
        while (place < count && users[place] != user)
            place++;
        if (place == MAX_USERS)
            return 0;
        users[place] = user;
        count += place == count;
    }
    return count;
}

/* The terms that writing the tensor in gives, before like ones are joined. */
static double count_products(const polynomial *p, const tensor *of)
{
    double count = 0;
    FOR_EACH_TERM (t, p)
        count += pow(of->definition->count, polynomial_degree(&(polynomial){1, (term[]){*t}}, of));
    return count;
}

static bool eliminate(graph *g, const tensor *of, tensor *const *users, int count)
{
    const polynomial *definitions[MAX_USERS];
    for (int k = 0; k < count; k++) {
        polynomial p;
        g->effort += (int64_t)SUBSTITUTION_EFFORT * (users[k]->definition->count + of->definition->count);
        if (!polynomial_substitute(g->arena, users[k]->definition, of, of->definition, &p))
            return false;
        if (!g->fast_math && p.count < count_products(users[k]->definition, of) && !accuracy_may_cancel(users[k], of))
            return false;
        p = inverse_cancel(g, p);
        definitions[k] = ARENA_COPY(g->arena, &p, 1);
    }
    return count && plan_redefine(g, count, users, definitions);
}

bool search_eliminate(graph *g, tensor *of, tensor *only, bool squares)
{
    tensor *users[MAX_USERS];
    return eliminate(g, of, users, list_users(g, of, only, squares, users));
}

static bool is_rewritten(const tensor *t)
{
    return t->definition != t->written_definition;
}

static void note_changed(walk *w, tensor *t)
{
    for (int k = 0; k < w->changed_count; k++)
        if (w->changed[k] == t)
            return;
    if (w->changed_count < MAX_CHANGED)
        w->changed[w->changed_count++] = t;
}

static bool step(const search *s, walk *w, const tensor *of)
{
    tensor *users[MAX_USERS];
    const int count = list_users(s->graph, of, w->only, s->squares, users);
    bool splits = false;
    for (int k = 0; k < count; k++)
        splits |= accuracy_must_avoid(s->graph, users[k], of);
    if (!eliminate(s->graph, of, users, count))
        return false;

    for (int k = 0; k < count; k++)
        note_changed(w, users[k]);
    w->splits[w->step_count] = splits;
    w->steps[w->step_count++] = of;
    return true;
}

/* The largest few, and of equal ones the latest. */
typedef struct {
    int count;
    tensor *tensors[WIDTH];
} candidates;

static bool precedes(const tensor *t, const tensor *other)
{
    return t->size != other->size ? t->size > other->size : t->id > other->id;
}

static void consider(const search *s, const walk *w, candidates *c, tensor *t)
{
    tensor *users[MAX_USERS];
    for (int k = 0; k < c->count; k++)
        if (c->tensors[k] == t)
            return;
    if (!t->definition || (s->large_only && t->size * MAX_SHRINKING < w->start->size) ||
        (c->count == WIDTH && !precedes(t, c->tensors[WIDTH - 1])) ||
        !list_users(s->graph, t, w->only, s->squares, users))
        return;
    int place = c->count < WIDTH ? c->count++ : WIDTH - 1;
    for (; place > 0 && precedes(t, c->tensors[place - 1]); place--)
        c->tensors[place] = c->tensors[place - 1];
    c->tensors[place] = t;
}

static candidates neighbours(const search *s, const walk *w)
{
    candidates c = {0};
    for (int k = 0; k < w->changed_count; k++) {
        tensor *t = w->changed[k];
        if (!t->holds)
            continue;
        if (!w->only)
            consider(s, w, &c, t);
        for (const term *each = t->definition->terms; each < t->definition->terms + t->definition->count; each++)
            for (int f = 0; f < each->factor_count; f++)
                consider(s, w, &c, each->factors[f].tensor);
    }
    return c;
}

static bool is_downhill(const graph *g, checkpoint from)
{
    return g->balance < from.balance - ROUNDING * fmaxl(g->fresh, from.fresh);
}

/* To the first neighbour that lowers the cost, else, if it may climb, to the first that can be eliminated at all. */
static bool advance(const search *s, walk *w, bool may_climb)
{
    graph *g = s->graph;
    const candidates c = neighbours(s, w);
    const checkpoint before = graph_checkpoint(g);
    const int changed_count = w->changed_count, step_count = w->step_count;
    const tensor *fallback = NULL;
    for (int k = 0; k < c.count; k++) {
        const bool stepped = step(s, w, c.tensors[k]);
        if (stepped && (is_downhill(g, before) || (may_climb && !fallback && k == c.count - 1)))
            return true;
        fallback = stepped && !fallback ? c.tensors[k] : fallback;
        graph_roll_back(g, before);
        w->changed_count = changed_count;
        w->step_count = step_count;
    }
    return may_climb && fallback && step(s, w, fallback);
}

static bool avoids_split_sums(const walk *w)
{
    for (int k = 0; k < w->step_count; k++)
        if (w->splits[k] && !accuracy_is_avoided(w->steps[k]))
            return false;
    return true;
}

static bool is_worth_keeping(const search *s, const walk *w, checkpoint best)
{
    const long double gain = -s->graph->balance, fresh = s->graph->fresh;
    const double least = s->graph->reads > best.reads ? MIN_GAIN_IF_LONGER : w->touches_rewritten ? ROUNDING : MIN_GAIN;
    if (best.balance + gain <= least * fresh || !avoids_split_sums(w))
        return false;
    return !s->squares || gain > SQUARE_GAIN_OF_PROGRAM * (s->program_cost - gain) ||
           gain > SQUARE_GAIN_OF_STATEMENTS * fresh ||
           (w->start->value && !w->start->holds &&
            w->start->size * w->start->density > SQUARE_AVOIDED_SIZE * s->largest_input);
}

static void replay(const search *s, walk *w, const walk *taken, uint64_t steps, checkpoint start)
{
    graph_roll_back(s->graph, start);
    w->step_count = 0;
    FOR_EACH_BIT (k, steps) {
        const checkpoint before = graph_checkpoint(s->graph);
        if (!step(s, w, taken->steps[k]))
            graph_roll_back(s->graph, before);
    }
}

/* Leaves out each climb that the gain did not need. It would make terms longer, and hide what they could share. */
static void straighten(const search *s, walk *w, int step_count, checkpoint start)
{
    graph *g = s->graph;
    const walk taken = *w;
    const checkpoint best = graph_checkpoint(g);
    uint64_t steps = first_bits(step_count), present = steps;
    FOR_EACH_BIT (k, taken.climbs & steps) {
        replay(s, w, &taken, present = steps & ~BIT(k), start);
        if (g->balance <= best.balance + ROUNDING * best.fresh && avoids_split_sums(w))
            steps = present;
    }
    if (present != steps)
        replay(s, w, &taken, steps, start);
}

static void unsettle(const search *s, const tensor *t)
{
    s->tried[t->id] = 0;
    for (int k = 0; k < t->user_count; k++)
        s->tried[t->users[k]->id] = 0;
    for (const term *each = t->definition->terms; each < t->definition->terms + t->definition->count; each++)
        for (int f = 0; f < each->factor_count; f++)
            s->tried[each->factors[f].tensor->id] = 0;
}

/* Without a start, the first step is chosen among the factors of `only`. */
static bool run_walk(search *s, tensor *start, tensor *only)
{
    graph *g = s->graph;
    walk w = {.start = start, .only = only};
    w.touches_rewritten = (start && is_rewritten(start)) || (only && is_rewritten(only));
    graph_start_trial(g);
    const checkpoint first = graph_checkpoint(g);
    checkpoint best = first, last = first;
    int best_steps = 0;
    if (only)
        note_changed(&w, only);
    bool moved = start ? step(s, &w, start) : advance(s, &w, s->patience > 0);
    while (moved) {
        w.climbs |= is_downhill(g, last) ? 0 : BIT(w.step_count - 1);
        last = graph_checkpoint(g);
        if (is_worth_keeping(s, &w, best)) {
            best = last;
            best_steps = w.step_count;
        }
        const int climbs = __builtin_popcountll(w.climbs);
        moved = w.step_count < MAX_STEPS && g->effort < s->effort_limit && climbs <= s->patience &&
                advance(s, &w, climbs < s->patience && !best_steps);
    }
    graph_roll_back(g, best);
    straighten(s, &w, best_steps, first);
    if (g->balance >= 0)
        graph_roll_back(g, first);
    for (int k = 0; k < w.changed_count && g->balance < 0; k++)
        unsettle(s, w.changed[k]);
    s->program_cost += (double)g->balance;
    return g->balance < 0;
}

/* Whether some term is larger than its factors, or than its diagonal. */
static bool expands(const tensor *t)
{
    for (const term *each = t->definition->terms; each < t->definition->terms + t->definition->count; each++) {
        double largest = 0;
        for (int f = 0; f < each->factor_count; f++)
            largest = fmax(largest, each->factors[f].tensor->size * each->factors[f].tensor->density);
        if ((each->factor_count && largest < t->size * t->density) || term_is_diagonal(each))
            return true;
    }
    return false;
}

static bool sums(const tensor *t)
{
    for (int k = 0; k < t->definition->count; k++)
        if (term_sums(&t->definition->terms[k]))
            return true;
    return false;
}

/* Long climbs pay where an array is larger than its neighbours. Without a sum, only like terms are to be found. */
static int patience_at(const tensor *t)
{
    int patience = expands(t) ? MAX_CLIMBS : sums(t);
    for (int k = 0; k < t->user_count && patience < MAX_CLIMBS; k++)
        if (degree_in(t->users[k], t) && sums(t->users[k]))
            patience = t->users[k]->size < t->size ? MAX_CLIMBS : 1;
    return patience;
}

static bool walk_from_squares(search *s, tensor *t)
{
    bool is_squared = false;
    for (int k = 0; k < t->user_count; k++)
        is_squared |= is_squared_in(t->users[k], t);
    return is_squared && run_walk(s, t, NULL);
}

static bool walk_from(search *s, tensor *t)
{
    if (s->squares)
        return walk_from_squares(s, t);
    search own = *s;
    own.patience = (int)min64(s->patience, patience_at(t));
    if (s->tried[t->id] > own.patience)
        return false;
    s->tried[t->id] = own.patience + 1;
    const bool gained = t->holds && run_walk(&own, t, NULL);
    return (t->holds && !s->large_only && run_walk(&own, NULL, t)) || gained;
}

static int by_size(const void *one, const void *other)
{
    const tensor *t = *(tensor *const *)one, *u = *(tensor *const *)other;
    return precedes(t, u) ? -1 : precedes(u, t);
}

static bool run_round(search *s, tensor *const *tensors, int count)
{
    bool gained = false;
    for (int k = 0; k < count && s->graph->effort < s->effort_limit; k++)
        if (tensors[k]->definition && (s->squares || tensors[k]->holds) && (!s->large_only || expands(tensors[k])))
            gained |= walk_from(s, tensors[k]);
    return gained;
}

static void run_rounds(search *s, tensor *const *tensors, int count)
{
    for (int round = 0; round < MAX_ROUNDS; round++) {
        s->squares = false;
        s->patience = round < 2 ? round : MAX_CLIMBS;
        bool gained = run_round(s, tensors, count);
        if (round < 2)
            continue;
        s->squares = true;
        s->program_cost = graph_cost(s->graph);
        if (!run_round(s, tensors, count) && !gained)
            return;
    }
}

void search_eliminations(graph *g, bool large_only, int64_t effort_limit)
{
    search s = {.graph = g, .effort_limit = effort_limit, .large_only = large_only};
    for (int i = 0; i < g->program->input_count; i++) {
        const array *of = g->program->inputs[i].value->array;
        s.largest_input = fmax(s.largest_input, (double)array_elements(of) * array_density(of));
    }
    s.tried = ARENA_NEW(g->arena, int, g->tensor_count + 1);
    const int count = g->listed_count;
    tensor **tensors = ARENA_COPY(g->arena, g->listed, count);
    qsort((void *)tensors, (size_t)count, sizeof *tensors, by_size);
    run_rounds(&s, tensors, count);
}
