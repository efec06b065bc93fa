#include "ad/rules/adjoint.h"

#include "ad/algebra.h"
#include "ad/rules/difference.h"
#include "ad/rules/ties.h"
#include "loopnest/draft.h"

/* Tied points divide the adjoint among them. */
static bool store_shares(const sweep *s, const nest *n, sensitivity *of_result)
{
    arena *a = s->expansion->arena;
    const value *result = n->references[0].value;
    const ties *t = ties_of(s->expansion, n);
    const value *shares = t ? sensitivity_new_value(s, result->array, "share") : NULL;
    nest *draft = shares ? sensitivity_draft_over(s, result) : NULL;
    if (!draft)
        return false;
    reference whole = draft->references[0];
    const expr *body = algebra_divide(a, sensitivity_read(s, of_result, draft, whole), ties_divisor(a, t, n, draft));
    of_result->per_point = shares;
    return expansion_emit(s->expansion, draft, sensitivity_reference(s, draft, shares, whole), body, 0, NULL);
}

static const expr *read_share(const sweep *s, const sensitivity *of_result, nest *draft, const expr *tied)
{
    const expr *share =
        sensitivity_read(s, &(sensitivity){.stored = of_result->per_point}, draft, draft->references[0]);
    return algebra_multiply(s->expansion->arena, share, tied);
}

static bool through_reads(const sweep *s, const nest *n, sensitivity *of_result, const value *v, increments *sum)
{
    expansion *x = s->expansion;
    nest *draft = sensitivity_draft(s, n);
    if (!draft)
        return false;
    const expr **computed = sensitivity_operations(s, n, draft);
    const expr *weight = n->reduce == REDUCE_SUM
                             ? sensitivity_read_padded(s, of_result, draft, n->references[0])
                             : read_share(s, of_result, draft, ties_at_point(x->arena, ties_of(x, n), n, draft));
    if (!weight)
        return false;
    const tape *t = expansion_tape(x, n);

    /* A first derivative by a difference has the difference as a factor, most often, and then has no large terms. */
    const tape *cut = n->derived ? difference_cut(x->arena, n, t) : t;
    for (int k = 0; k < t->count; k++) {
        const bool is_difference = cut->operations[k].kind != t->operations[k].kind;
        for (int side = 0; side <= is_difference; side++) {
            const operation *op = &t->operations[is_difference ? t->operations[k].operand[side] : k];
            const reference read = n->references[op->reference];
            const expr *body =
                op->kind == EXPR_READ && read.value == v ? sensitivity_chain(s, n, cut, computed, k, weight) : NULL;
            if (is_difference)
                body = algebra_multiply(x->arena, side ? algebra_negate(x->arena, body) : body,
                                        difference_apart(x->arena, n, t, k));
            if (body && !increments_add(s, sum, draft, read, body))
                return false;
        }
    }
    return true;
}

static bool through_base(const sweep *s, const nest *n, const sensitivity *of_result, increments *sum)
{
    if (!n->accumulates) {
        sensitivity kept = {.stored = sensitivity_outside(s, of_result, n)};
        return kept.stored && increments_add_whole(s, sum, &kept, n->base);
    }
    if (n->reduce == REDUCE_SUM)
        return increments_add_whole(s, sum, of_result, n->base);
    nest *draft = sensitivity_draft_over(s, n->base);
    if (!draft)
        return false;
    const expr *tied = ties_at_base(s->expansion->arena, ties_of(s->expansion, n), n, draft);
    const expr *body = read_share(s, of_result, draft, tied);
    return increments_add(s, sum, draft, draft->references[0], body);
}

bool adjoint_of_nest(const sweep *s, const nest *n, sensitivity *of_result, const value *v, increments *sum)
{
    if (n->reduce != REDUCE_SUM && !of_result->per_point && !store_shares(s, n, of_result))
        return false;
    if (n->base == v && !through_base(s, n, of_result, sum))
        return false;
    return loops_are_empty(all_loops(n), n) || through_reads(s, n, of_result, v, sum);
}
