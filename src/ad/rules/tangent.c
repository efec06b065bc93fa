#include "ad/rules/tangent.h"

#include "ad/algebra.h"
#include "ad/rules/difference.h"
#include "ad/rules/ties.h"
#include "loopnest/draft.h"

/* The terms of an elementwise nest this small share one pass over memory. Other terms get a nest each, so that each
 * term of a contraction is a contraction, and each term of a Jacobian has one identity. */
enum { MAX_REFERENCES_JOINED = 16 };

/* The tangents are subtracted first. In a Jacobian that would hide the identities from the optimizer, so there each
 * read keeps its term, and only the points where the two are one element are left out. */
static bool difference_weights(const sweep *s, const nest *n, nest *draft, int k, sensitivity *const *sources,
                               const expr *weights[2])
{
    arena *a = s->expansion->arena;
    const tape *t = expansion_tape(s->expansion, n);
    for (int side = 0; side < 2; side++) {
        const int r = t->operations[t->operations[k].operand[side]].reference;
        if (sensitivity_is_zero(sources[r]))
            return true;
        weights[side] = sensitivity_read_padded(s, sources[r], draft, n->references[r]);
        if (!weights[side])
            return false;
    }

    if (s->extra) {
        weights[0] = algebra_multiply(a, difference_apart(a, n, t, k), weights[0]);
        weights[1] = algebra_negate(a, algebra_multiply(a, difference_apart(a, n, t, k), weights[1]));
    } else {
        weights[0] = expr_binary(a, EXPR_SUBTRACT, weights[0], weights[1]);
        weights[1] = NULL;
    }
    return true;
}

static bool through_reads(const sweep *s, const nest *n, const ties *tied, sensitivity *const *sources, increments *sum)
{
    arena *a = s->expansion->arena;
    nest *draft = sensitivity_draft(s, n);
    if (!draft)
        return false;
    const tape *t = expansion_tape(s->expansion, n);
    const expr **computed = sensitivity_operations(s, n, draft);
    const expr *joined = NULL, *selector = tied ? ties_at_point(a, tied, n, draft) : expr_number(a, 1);
    bool joins =
        !s->extra && reference_loops(&n->references[0]) == all_loops(n) && n->reference_count <= MAX_REFERENCES_JOINED;
    const tape *cut = difference_cut(a, n, t);
    for (int k = 0; k < t->count; k++) {
        const int r = t->operations[k].reference;
        const expr *weights[2] = {NULL, NULL};
        if (t->operations[k].kind == EXPR_READ && !sensitivity_is_zero(sources[r])) {
            weights[0] = sensitivity_read_padded(s, sources[r], draft, n->references[r]);
            if (!weights[0])
                return false;
        } else if (difference_is_at(n, t, k) && !difference_weights(s, n, draft, k, sources, weights)) {
            return false;
        }

        for (int w = 0; w < 2 && weights[w]; w++) {
            const expr *term = sensitivity_chain(s, n, cut, computed, k, algebra_multiply(a, weights[w], selector));
            if (joins)
                joined = algebra_add(a, joined, term);
            else if (term && !increments_add(s, sum, draft, n->references[0], term))
                return false;
        }
    }
    return !joined || increments_add(s, sum, draft, n->references[0], joined);
}

static bool through_base(const sweep *s, const nest *n, const ties *tied, const sensitivity *base, increments *sum)
{
    arena *a = s->expansion->arena;
    const value *result = n->references[0].value;
    if (!n->accumulates) {
        sensitivity kept = {.stored = sensitivity_outside(s, base, n)};
        return kept.stored && increments_add_whole(s, sum, &kept, result);
    }
    if (!tied)
        return increments_start_at(sum, base, result) || increments_add_whole(s, sum, base, result);
    nest *draft = sensitivity_draft_over(s, result);
    if (!draft)
        return false;
    reference whole = draft->references[0];
    const expr *element = sensitivity_read(s, base, draft, whole);
    return increments_add(s, sum, draft, whole, algebra_multiply(a, element, ties_at_base(a, tied, n, draft)));
}

static bool add_terms(const sweep *s, const nest *n, const ties *tied, sensitivity *const *sources, increments *sum)
{
    return (sensitivity_is_zero(sources[0]) || through_base(s, n, tied, sources[0], sum)) &&
           (loops_are_empty(all_loops(n), n) || through_reads(s, n, tied, sources, sum));
}

/* The mean of the tied points' tangents. */
static bool through_extreme(const sweep *s, const nest *n, sensitivity *const *sources, increments *sum)
{
    arena *a = s->expansion->arena;
    const value *result = n->references[0].value;
    const ties *tied = ties_of(s->expansion, n);
    increments terms = {0};
    if (!tied || !add_terms(s, n, tied, sources, &terms))
        return false;
    sweep inner = *s;
    inner.result = NULL;
    sensitivity total = increments_total(&inner, &terms, result);
    if (sensitivity_is_zero(&total))
        return true;
    nest *draft = sensitivity_draft_over(s, result);
    if (!draft)
        return false;
    reference whole = draft->references[0];
    const expr *element = sensitivity_read(s, &total, draft, whole);
    return increments_add(s, sum, draft, whole, algebra_divide(a, element, ties_divisor(a, tied, n, draft)));
}

bool tangent_of_nest(const sweep *s, const nest *n, sensitivity *const *sources, increments *sum)
{
    return n->reduce == REDUCE_SUM ? add_terms(s, n, NULL, sources, sum) : through_extreme(s, n, sources, sum);
}
