/* An expression has one value wherever it is written. So if m is a maximum, and one of its points has the body x, then
 * x - m is at most 0 after rounding too. */
#include "opt/algebra/bounded.h"

#include "ad/algebra.h"
#include "ad/conditions.h"
#include "ad/substitute.h"
#include "loopnest/draft.h"

enum { MAX_STEPS = 256 }; /* operations that one proof looks at */

typedef struct {
    const def_use *uses;
    int steps;
} search;

/* Whether the images name a point of the nest that takes the maximum, wherever the other has one. */
static bool is_in_domain(arena *a, const unifier *at)
{
    const nest *n = at->from;
    bool inside = at->known == all_loops(n) && !n->stored_count;
    for (int l = 0; inside && l < n->loop_count; l++) {
        const interval range = affine_range(&at->images[l], at->to);
        inside = range.low >= 0 && range.high < n->loops[l].extent;
    }
    for (int c = 0; inside && c < n->constraint_count; c++)
        inside = conditions_imply(at->to, substitute_forms(a, &n->constraints[c], 1, at->images));
    return inside;
}

static bool subtracts_own_maximum(search *s, const nest *n, const expr *e)
{
    if (e->kind != EXPR_SUBTRACT || e->operand[1]->kind != EXPR_READ)
        return false;

    const reference *read = &n->references[e->operand[1]->reference];
    unifier at = {.from = def_use_find(s->uses, read->value)->nest, .to = n};
    if (!at.from || at.from->reduce != REDUCE_MAX || reference_leaving_axis(read, n) >= 0 ||
        nest_compute_type(at.from) != read->value->array->type || nest_compute_type(n) != read->value->array->type)
        return false;
    return unify_references(s->uses->arena, &at, at.from->references, read) &&
           unify_parts(s->uses->arena, &at, at.from->body, e->operand[0]) && is_in_domain(s->uses->arena, &at);
}

const nest *bounded_map_of(const def_use *uses, const value *v)
{
    const nest *n = def_use_find(uses, v)->nest;
    const bool is_map = n && n->reduce == REDUCE_SUM && !n->base && reference_covers_array(n->references, n) &&
                        reference_loops(n->references) == all_loops(n);
    return is_map && v->array->pad == 0 ? n : NULL;
}

static bool is_positive_constant(const expr *e)
{
    double number;
    return algebra_constant(e, &number) && number > 0;
}

/* Whether it is at most 0 if it is an exponent, and otherwise from 0 to 1. */
static bool is_bounded(search *s, const nest *n, const expr *e, bool is_exponent)
{
    if (++s->steps > MAX_STEPS)
        return false;
    if (e->kind == EXPR_READ) {
        const nest *map = bounded_map_of(s->uses, n->references[e->reference].value);
        return map && is_bounded(s, map, map->body, is_exponent);
    }
    if (!is_exponent)
        return e->kind == EXPR_EXP && is_bounded(s, n, e->operand[0], true);

    if ((e->kind == EXPR_MULTIPLY || e->kind == EXPR_DIVIDE) && is_positive_constant(e->operand[1]))
        return is_bounded(s, n, e->operand[0], true);
    if (e->kind == EXPR_MULTIPLY && is_positive_constant(e->operand[0]))
        return is_bounded(s, n, e->operand[1], true);
    return subtracts_own_maximum(s, n, e);
}

bool bounded_by_one(const def_use *uses, const nest *n, const expr *e)
{
    return is_bounded(&(search){uses, 0}, n, e, false);
}
