/* A large contraction whose factors are formulas would need a test at each point. So it first becomes a product of
 * arrays, which ad/guard_contraction.c masks by rows:
 *
 *   dW[i,j] = w[n,j] * max(H[n,i], 0)           becomes    factor[n,i] = max(H[n,i], 0)
 *                                                          dW[i,j] = w[n,j] * factor[n,i]
 *   dH[n,i] = when(H[n,i] > 0, w[n,j] * W[i,j])  becomes    product[n,i] = w[n,j] * W[i,j]
 *                                                          dH[n,i] = when(H[n,i] > 0, product[n,i])
 */
#include "ad/guarder.h"
#include "loopnest/draft.h"

/* Each element of a stored factor must serve this many points, or the pass over it costs more than the tests. */
enum { MIN_REUSE = 16 };

static bool is_reused(const nest *n, loop_set loops)
{
    double reuse = 1;
    for (int l = 0; l < n->loop_count; l++)
        if (!(loops & LOOP_BIT(l)))
            reuse *= (double)n->loops[l].extent;
    return reuse >= MIN_REUSE;
}

static bool reads_sparse(const nest *n, const expr *e)
{
    bool found = e->kind == EXPR_READ && n->references[e->reference].value->array->sparse_axes;
    for (int side = 0; !found && side < expr_operand_count(e->kind); side++)
        found = reads_sparse(n, e->operand[side]);
    return found;
}

/* A sparse array stays a factor of its own, so that its pattern shows which rows meet. */
static bool is_factor(const nest *n, const expr *e)
{
    return is_reused(n, guard_loops_of(n, e)) && (e->kind == EXPR_READ || !reads_sparse(n, e));
}

static bool is_product_of_factors(const nest *n, const expr *e)
{
    if (is_factor(n, e))
        return true;
    if (e->kind == EXPR_DIVIDE)
        return is_product_of_factors(n, e->operand[0]) && is_factor(n, e->operand[1]) &&
               !reads_sparse(n, e->operand[1]);
    if (e->kind == EXPR_MULTIPLY)
        return is_product_of_factors(n, e->operand[0]) && is_product_of_factors(n, e->operand[1]);
    return e->kind == EXPR_NEGATE && is_product_of_factors(n, e->operand[0]);
}

/* The side of the operation that holds the sum, if the operation can be done after it; else -1. */
static int summed_side(const nest *n, const expr *e)
{
    const loop_set summed = ~reference_loops(&n->references[0]);
    for (int side = 0; expr_operand_count(e->kind) == 2 && side < 2; side++)
        if (zeros_is_factor(e->kind, side) && !(guard_loops_of(n, e->operand[1 - side]) & summed))
            return side;
    return e->kind == EXPR_NEGATE ? 0 : -1;
}

static const expr *with_factors_stored(const guarder *g, nest *draft, const expr *e)
{
    if (e->kind == EXPR_READ || e->kind == EXPR_NUMBER)
        return e;
    if (is_factor(draft, e))
        return guard_stored(g, draft, "factor", e, guard_loops_of(draft, e));
    if (e->kind == EXPR_DIVIDE) {
        const expr *reciprocal = expr_binary(g->scratch, EXPR_DIVIDE, expr_number(g->scratch, 1), e->operand[1]);
        e = expr_binary(g->scratch, EXPR_MULTIPLY, e->operand[0], reciprocal);
    }

    expr *copy = ARENA_COPY(g->scratch, e, 1);
    for (int side = 0; side < expr_operand_count(e->kind); side++)
        if (!(copy->operand[side] = with_factors_stored(g, draft, e->operand[side])))
            return NULL;
    return copy;
}

static const expr *with_sum_stored(const guarder *g, nest *draft, const expr *e)
{
    const int side = summed_side(draft, e);
    if (side < 0) {
        const expr *product = with_factors_stored(g, draft, e);
        return product ? guard_stored(g, draft, "product", product, reference_loops(&draft->references[0])) : NULL;
    }

    expr *copy = ARENA_COPY(g->scratch, e, 1);
    copy->operand[side] = with_sum_stored(g, draft, e->operand[side]);
    return copy->operand[side] ? copy : NULL;
}

static bool is_large_dense_sum(const guarder *g, const nest *n)
{
    const reference *left = &n->references[0];
    if (!n->derived || n->reduce != REDUCE_SUM || nest_box_points(n) < GUARD_FEW_POINTS || n->constraint_count ||
        n->stored_count || left->value->array->sparse_axes || g->known[left->value->id].has_identity ||
        !reference_covers_array(left, n) || !is_reused(n, reference_loops(left)))
        return false;
    for (int r = 1; r < n->reference_count; r++)
        if (reference_leaving_axis(&n->references[r], n) >= 0)
            return false;
    return true;
}

nest *guard_store_factors(const guarder *g, nest *n)
{
    if (!is_large_dense_sum(g, n))
        return n;
    const body_zeros b = zeros_of_body(g->scratch, g->known, n, false, NULL);
    if (!guard_is_needed(&b) || guard_is_contraction(n, &b))
        return n;

    const expr *sum = n->body;
    while (summed_side(n, sum) >= 0)
        sum = sum->operand[summed_side(n, sum)];
    if (!is_product_of_factors(n, sum))
        return n;

    nest *draft = draft_of_nest(g->scratch, n);
    const expr *body = (sum == n->body ? with_factors_stored : with_sum_stored)(g, draft, n->body);
    return body ? guard_rewritten(g, draft, body, reference_loops(&n->references[0])) : NULL;
}
