#include "opt/algebra/plan.h"

#include "opt/algebra/accuracy.h"
#include "opt/algebra/cost.h"
#include "opt/algebra/factoring.h"
#include "opt/algebra/match.h"
#include "opt/algebra/order.h"
#include "opt/algebra/pattern.h"

#include <math.h>

enum { MAX_FAILED_FACTORINGS = 4, TERM_EFFORT = 40 };

/* The terms of a sum, each with its step, whose factor is held. */
typedef struct {
    graph *graph;
    const tensor *owner;
    int depth, count;
    term terms[POLYNOMIAL_MAX_TERMS], steps[POLYNOMIAL_MAX_TERMS];
} sum;

static recipe *plan(graph *g, const tensor *owner, const polynomial *p, int depth);

static double cost_of_adding(const sum *s)
{
    const tensor *owner = s->owner;
    work w = {0};
    for (const term *step = s->steps; step < s->steps + s->count; step++) {
        const double share = pattern_of_factors(step, UINT64_MAX).share;
        const double points = share * term_points(step, term_axis_indices(step));
        w.flops += points * ((step > s->steps) + (step->factor_count && fabs(step->coefficient) != 1));
        if (step->factor_count)
            work_add_factor(&w, step->factors[0].tensor, points);
    }
    const double stored = owner->size * owner->density;
    const double keeping = owner->is_output ? 0 : cost_of_keeping(s->graph, stored, owner->type);
    return (cost_of_work(&w, cost_of_traffic(stored, owner->type)) + keeping) * owner->level->passes;
}

static polynomial steps_of(sum *s)
{
    return (polynomial){s->count, s->steps};
}

/* Not live. Its terms' factors are held by the caller. */
static tensor *new_sum(graph *g, const tensor *owner, const polynomial *p, int depth)
{
    tensor *t = graph_tensor_like(g, TENSOR_ARRAY, &p->terms[0], owner->type, level_of_polynomial(g, p));
    t->name = owner->name;
    t->at = owner->at;
    pattern_note(t, p);
    const recipe *r = plan(g, t, p, depth);
    if (!r)
        return NULL;
    t->recipe = r;
    graph_release_factors(g, &r->steps);
    return t;
}

/* Gives the sum with a group of its terms as one, and what that changes the cost by. Nothing more is held after. */
static double try_factoring(sum *s, const factoring *f, sum *factored)
{
    graph *g = s->graph;
    const checkpoint before = graph_checkpoint(g);
    double change = HUGE_VAL;
    factored->count = 0;
    for (int k = 0; k < s->count; k++)
        if (f->group & BIT(k)) {
            graph_release_factors(g, &(polynomial){1, &s->steps[k]});
        } else {
            factored->terms[factored->count] = s->terms[k];
            factored->steps[factored->count++] = s->steps[k];
        }
    tensor *cofactor = new_sum(g, s->owner, &f->cofactor, s->depth + 1);
    term *product = &factored->terms[factored->count], *step = &factored->steps[factored->count];
    if (cofactor && factoring_product(g->arena, f, cofactor, product)) {
        graph_hold(g, cofactor);
        if (order_term(g, s->owner, product, step)) {
            factored->count++;
            change = (double)(g->balance - before.balance) + cost_of_adding(factored) - cost_of_adding(s);
            graph_release_factors(g, &(polynomial){1, step});
        }
        graph_release(g, cofactor);
    }
    FOR_EACH_BIT (k, f->group)
        graph_hold_factors(g, &(polynomial){1, &s->steps[k]});
    graph_roll_back(g, before);
    return change;
}

/* Takes out one factor, or all that its terms have in common, if either pays. */
static bool factor_out(sum *s, common_factor candidate)
{
    graph *g = s->graph;
    sum best = *s, trial = *s;
    double least = -1e-9 * cost_of_adding(s);
    factor_set tried = 0;
    for (int all = 0; all < 2; all++) {
        factoring f;
        if (!factoring_make(g->arena, &(polynomial){s->count, s->terms}, candidate, all, &f) || f.common == tried)
            continue;
        tried = f.common;
        const double change = try_factoring(s, &f, &trial);
        if (change < least) {
            least = change;
            best = trial;
        }
    }
    if (best.count == s->count)
        return false;
    graph_hold_factors(g, &(polynomial){best.count, best.steps});
    graph_release_factors(g, &(polynomial){s->count, s->steps});
    *s = best;
    return true;
}

/* Each try orders a term or more again, so long terms, and sums within sums, get fewer. */
static int tries_for(const sum *s)
{
    if (s->owner->numerics.is_checked)
        return 0; /* the check must see the terms that cancel */

    for (const term *t = s->terms; t < s->terms + s->count; t++)
        if (pattern_of_factors(t, UINT64_MAX).listed & pattern_infinite_indices(t, UINT64_MAX))
            return 0; /* the factor that is taken out could meet a dense sum's zeros */
    int tries = MAX_FAILED_FACTORINGS - s->depth;
    for (int k = 0; k < s->count; k++)
        if (s->terms[k].factor_count > ORDER_MAX_WANTED)
            tries = s->depth == 0;
    return tries;
}

static void factor_sum(sum *s)
{
    for (int tries = tries_for(s), k = 0, count = 1; s->count > 1 && tries > 0 && k < count; tries -= k / 2) {
        common_factor candidates[MAX_FAILED_FACTORINGS];
        count = factoring_candidates(&(polynomial){s->count, s->terms}, candidates, tries);
        s->graph->effort += (int64_t)s->count * s->count * 4;
        for (k = 0; k < count && !factor_out(s, candidates[k]);)
            k++;
    }
}

/* The factors of the recipe's steps are held. */
static recipe *plan(graph *g, const tensor *owner, const polynomial *p, int depth)
{
    sum s = {.graph = g, .owner = owner, .depth = depth};
    for (; s.count < p->count; s.count++) {
        s.terms[s.count] = p->terms[s.count];
        g->effort += TERM_EFFORT;
        if (!order_term(g, owner, &s.terms[s.count], &s.steps[s.count])) {
            const polynomial planned = steps_of(&s);
            graph_release_factors(g, &planned);
            return NULL;
        }
    }
    factor_sum(&s);
    return graph_recipe(g, (polynomial){s.count, ARENA_COPY(g->arena, s.steps, s.count)}, cost_of_adding(&s));
}

bool plan_redefine(graph *g, int count, tensor *const *tensors, const polynomial *const *definitions)
{
    bool planned = true;
    for (int k = 0; k < count; k++) {
        graph_hold(g, tensors[k]);
        graph_hold_factors(g, definitions[k]);
    }
    for (int k = 0; k < count; k++)
        graph_redefine(g, tensors[k], definitions[k], NULL);
    for (int k = 0; k < count && planned; k++) {
        const recipe *r = plan(g, tensors[k], definitions[k], 0);
        planned = r != NULL;
        if (planned) {
            graph_redefine(g, tensors[k], definitions[k], r);
            graph_release_factors(g, &r->steps);
        }
    }
    for (int k = 0; k < count; k++) {
        graph_release_factors(g, definitions[k]);
        graph_release(g, tensors[k]);
    }
    return planned;
}

tensor *plan_named_sum(graph *g, const tensor *owner, const polynomial *p, uint8_t *place)
{
    const uint64_t key = hash_mix(hash_mix(hash_polynomial(p), owner->type), owner->numerics.derived);
    tensor **known = (tensor **)table_slot(&g->sums, &key, sizeof key);
    if (*known && (*known)->type == owner->type && match_polynomials(p, (*known)->written_definition, place))
        return *known;
    for (int axis = 0; axis < p->terms[0].rank; axis++)
        place[axis] = (uint8_t)axis;
    graph_hold_factors(g, p);
    tensor *t = new_sum(g, owner, p, 0);
    graph_release_factors(g, p);
    if (!t)
        return NULL;
    t->written_definition = ARENA_COPY(g->arena, p, 1);
    t->written = t->recipe;
    t->numerics.derived = owner->numerics.derived;
    accuracy_note(g, t, t->written_definition);
    graph_redefine(g, t, t->written_definition, t->recipe);
    *ARENA_PUSH(g->arena, g->listed, g->listed_count) = t;
    return *known = t;
}
