/* A large contraction whose factors are formulas would need a test at each point. So it first becomes a product of
 * arrays, which ad/guard_contraction.c masks by rows:
 *
 *   dW[i,j] = w[n,j] * max(H[n,i], 0)           becomes    factor[n,i] = max(H[n,i], 0)
 *                                                          dW[i,j] = w[n,j] * factor[n,i]
 *   dH[n,i] = when(H[n,i] > 0, w[n,j] * W[i,j])  becomes    product[n,i] = w[n,j] * W[i,j]
 *                                                          dH[n,i] = when(H[n,i] > 0, product[n,i])
 *
 * In a convolution the new array has an element for each of H's, and not for each point of a window over it.
 */
#include "ad/guarder.h"
#include "loopnest/draft.h"
#include "loopnest/parts.h"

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

/* Whether the subscripts have loops of their own, and some adds several. */
static bool is_window(const reference *r)
{
    loop_set seen = 0;
    for (int axis = 0; axis < r->value->array->rank; axis++) {
        const loop_set loops = affine_loops(&r->subscripts[axis]);
        if (!loops || loops & seen)
            return false;
        seen |= loops;
    }
    return __builtin_popcount(seen) > r->value->array->rank && !r->value->array->sparse_axes;
}

/* The window's axis that has this subscript and extent, or -1. */
static int axis_like(const reference *window, const reference *read, int axis)
{
    for (int own = 0; own < window->value->array->rank; own++)
        if (affine_equal(&window->subscripts[own], &read->subscripts[axis]) &&
            window->value->array->shape[own] == read->value->array->shape[axis])
            return own;
    return -1;
}

/* Whether the expression depends on the point only through the element that the window names. */
static bool follows_window(const nest *n, const expr *e, const reference *window)
{
    const reference *read = &n->references[e->reference];
    bool follows = e->kind != EXPR_INDEX && !(e->kind == EXPR_READ && read->value->array->sparse_axes);
    for (int axis = 0; e->kind == EXPR_READ && axis < read->value->array->rank; axis++)
        follows &= axis_like(window, read, axis) >= 0;
    for (int side = 0; follows && side < expr_operand_count(e->kind); side++)
        follows = follows_window(n, e->operand[side], window);
    return follows;
}

/* Such an expression in terms of a draft `over` the window's elements, with one subscript for each axis. */
static const expr *at_element(arena *a, const nest *n, const expr *e, const reference *window, nest *over,
                              const affine *element)
{
    if (e->kind == EXPR_READ) {
        const reference *read = &n->references[e->reference];
        affine *subscripts = ARENA_NEW(a, affine, read->value->array->rank);
        for (int axis = 0; axis < read->value->array->rank; axis++)
            subscripts[axis] = element[axis_like(window, read, axis)];
        return draft_read(a, over, read->value, subscripts);
    }

    expr *copy = ARENA_COPY(a, e, 1);
    for (int side = 0; side < expr_operand_count(e->kind); side++)
        copy->operand[side] = at_element(a, n, e->operand[side], window, over, element);
    return copy;
}

static nest *draft_over_window(arena *a, const nest *n, const reference *window)
{
    nest *over = draft_over_array(a, window->value);
    over->at = n->at;
    over->derived = true;
    return over;
}

static bool is_window_reused(const nest *n, const reference *window)
{
    double reached = 1;
    for (int axis = 0; axis < window->value->array->rank; axis++) {
        const interval range = affine_range(&window->subscripts[axis], n);
        reached *= (double)(range.high - range.low + 1);
    }
    return reached * MIN_REUSE <= (double)nest_box_points(n);
}

/* A window that the expression follows, and whose elements are reused; or NULL. */
static const reference *window_of(const nest *n, const expr *e)
{
    for (const reference *r = n->references + 1; r < n->references + n->reference_count; r++)
        if (is_window(r) && reference_loops(r) == expr_loops(n, e) && follows_window(n, e, r) && is_window_reused(n, r))
            return r;
    return NULL;
}

/* The new array takes in the padding that the window reaches, since the formula need not be 0 there. */
static const expr *stored_over_window(const guarder *g, nest *draft, const expr *e, reference window)
{
    arena *a = g->expansion->arena;
    nest *over = draft_over_window(a, draft, &window);
    affine *element = draft_lone_subscripts(a, all_loops(over));
    affine *shifted = ARENA_COPY(a, window.subscripts, over->loop_count);
    for (int axis = 0; axis < over->loop_count; axis++) {
        const interval range = affine_range(&window.subscripts[axis], draft);
        over->loops[axis].extent = range.high - range.low + 1;
        element[axis].constant = range.low;
        shifted[axis].constant -= range.low;
    }

    const array *model =
        draft_array_over(a, over, all_loops(over), draft->references[0].value->array->name, nest_compute_type(draft));
    const value *v = guard_add_nest(g, over, model, "factor", draft_lone_subscripts(a, all_loops(over)),
                                    at_element(g->scratch, draft, e, &window, over, element));
    return v ? draft_read(g->scratch, draft, v, shifted) : NULL;
}

/* A sparse array stays a factor of its own, so that its pattern shows which rows meet. */
static bool is_factor(const nest *n, const expr *e)
{
    return window_of(n, e) || (is_reused(n, expr_loops(n, e)) && (e->kind == EXPR_READ || !reads_sparse(n, e)));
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

static bool is_outside_sum(const nest *n, const expr *e)
{
    const reference *left = &n->references[0];
    return is_window(left) ? follows_window(n, e, left) : !(expr_loops(n, e) & ~reference_loops(left));
}

/* The side of the operation that holds the sum, if the operation can be done after it; else -1. */
static int summed_side(const nest *n, const expr *e)
{
    for (int side = 0; expr_operand_count(e->kind) == 2 && side < 2; side++)
        if (zeros_is_factor(e->kind, side) && is_outside_sum(n, e->operand[1 - side]))
            return side;
    return e->kind == EXPR_NEGATE ? 0 : -1;
}

static const expr *with_factors_stored(const guarder *g, nest *draft, const expr *e)
{
    if (e->kind == EXPR_READ || e->kind == EXPR_NUMBER)
        return e;
    const reference *window = window_of(draft, e);
    if (window)
        return stored_over_window(g, draft, e, *window);
    if (is_factor(draft, e))
        return guard_stored(g, draft, "factor", e, expr_loops(draft, e));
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

/* The same for a sum that is written through a window. What stays outside it is an expression of `over`. */
static const expr *with_window_sum_stored(const guarder *g, nest *draft, const expr *e, nest *over)
{
    const reference left = draft->references[0];
    affine *element = over->references[0].subscripts;
    const int side = summed_side(draft, e);
    if (side < 0) {
        const expr *product = with_factors_stored(g, draft, e);
        array model = *left.value->array;
        model.type = nest_compute_type(draft);
        const value *v = product ? guard_add_nest(g, draft, &model, "product", left.subscripts, product) : NULL;
        return v ? draft_read(g->scratch, over, v, element) : NULL;
    }

    expr *copy = ARENA_COPY(g->scratch, e, 1);
    if (expr_operand_count(e->kind) == 2)
        copy->operand[1 - side] = at_element(g->scratch, draft, e->operand[1 - side], &left, over, element);
    copy->operand[side] = with_window_sum_stored(g, draft, e->operand[side], over);
    return copy->operand[side] ? copy : NULL;
}

static bool is_large_dense_sum(const guarder *g, const nest *n)
{
    const reference *left = &n->references[0];
    if (!n->derived || n->reduce != REDUCE_SUM || nest_box_points(n) < GUARD_FEW_POINTS || n->constraint_count ||
        n->stored_count || left->value->array->sparse_axes || g->known[left->value->id].has_identity)
        return false;
    for (int r = 1; r < n->reference_count; r++)
        if (reference_leaving_axis(&n->references[r], n) >= 0 && !is_window(&n->references[r]))
            return false;
    if (is_window(left))
        return (n->accumulates || !n->base) && array_elements(left->value->array) <= nest_box_points(n) / MIN_REUSE;
    return reference_covers_array(left, n) && is_reused(n, reference_loops(left));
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
    if (sum != n->body && is_window(&n->references[0])) {
        nest *over = draft_over_window(g->expansion->arena, n, &n->references[0]);
        over->base = n->base;
        over->accumulates = n->accumulates;
        const expr *outside = with_window_sum_stored(g, draft, n->body, over);
        return outside ? guard_rewritten(g, over, outside, all_loops(over)) : NULL;
    }
    const expr *body = (sum == n->body ? with_factors_stored : with_sum_stored)(g, draft, n->body);
    return body ? guard_rewritten(g, draft, body, reference_loops(&n->references[0])) : NULL;
}
