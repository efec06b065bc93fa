#include "ad/guarder.h"

#include "ad/reach.h"
#include "loopnest/draft.h"

const value *guard_add_nest(const guarder *g, const nest *draft, const array *model, const char *role,
                            affine *subscripts, const expr *body)
{
    expansion *x = g->expansion;
    array *made = (array *)expansion_new_array(x, model, arena_format(x->arena, "%s_%s", model->name, role));
    made->pad = model->pad;
    const reference left = {expansion_new_value(x, made), subscripts};
    nest *n = expansion_finish(x, draft, left, body, 0);
    if (n)
        block_append(x->arena, x->open, statement_of_nest(n));
    return n ? left.value : NULL;
}

/* The first reference that has each of these loops alone on an axis, or NULL. */
static const reference *layout_over(const nest *n, loop_set loops)
{
    for (const reference *r = n->references; r < n->references + n->reference_count; r++)
        if (reference_loops(r) == loops && r->value->array->rank == __builtin_popcount(loops) &&
            reference_covers_array(r, n))
            return r;
    return NULL;
}

const expr *guard_stored(const guarder *g, nest *draft, const char *role, const expr *e, loop_set loops)
{
    arena *a = g->expansion->arena;
    array model = *draft_array_over(a, draft, loops, draft->references[0].value->array->name, nest_compute_type(draft));
    affine *subscripts = draft_lone_subscripts(a, loops);
    const reference *like = layout_over(draft, loops); /* so that no pass transposes */
    if (like) {
        model.shape = like->value->array->shape;
        subscripts = ARENA_COPY(a, like->subscripts, model.rank);
    }

    const value *v = guard_add_nest(g, draft, &model, role, subscripts, e);
    return v ? draft_read(g->scratch, draft, v, subscripts) : NULL;
}

nest *guard_rewritten(const guarder *g, const nest *draft, const expr *body, loop_set loops)
{
    nest *n = draft_finish(g->expansion->arena, draft, draft->references[0], body, loops, g->expansion->diag);
    if (n) {
        n->reduce = draft->reduce;
        n->base = draft->base;
        n->accumulates = draft->accumulates;
    }
    return n;
}

const expr *guard_with_operands(arena *a, const body_zeros *b, int k, const expr *const *nodes)
{
    const operation *op = &b->tape.operations[k];
    expr *copy = ARENA_COPY(a, b->nodes[k], 1);
    for (int side = 0; side < expr_operand_count(op->kind); side++)
        copy->operand[side] = nodes[op->operand[side]];
    return copy;
}

/* An identity's zeros are guarded only from what a function or a quotient can make infinite, so that the Jacobian of a
 * sum of products stays one, for the optimizer. */
bool guard_endangers(const operation_zeros *factor, zeros_kind weight)
{
    return weight == ZEROS_IDENTITY ? factor->unbounded : weight && !factor->is_finite;
}

/* Whether the operation itself multiplies a structural zero by something that need not be finite. */
static bool is_endangered(const body_zeros *b, int k)
{
    const operation *op = &b->tape.operations[k];
    if (op->kind != EXPR_MULTIPLY && op->kind != EXPR_DIVIDE)
        return false;
    const operation_zeros *x = &b->operations[op->operand[0]], *y = &b->operations[op->operand[1]];
    if (op->kind == EXPR_MULTIPLY)
        return guard_endangers(y, x->kind) || guard_endangers(x, y->kind);
    if (x->kind == ZEROS_IDENTITY && y->is_positive)
        return y->unbounded;
    const expr *divisor = b->nodes[op->operand[1]];
    return x->kind && !(divisor->kind == EXPR_NUMBER && divisor->number != 0);
}

bool guard_is_needed(const body_zeros *b)
{
    for (int k = 0; k < b->tape.count; k++)
        if (b->operations[k].kind && is_endangered(b, k))
            return true;
    return false;
}

/* The test of a sum: either term's. */
static const expr *either(arena *a, const expr *x, const expr *y)
{
    return x == y ? x : expr_binary(a, EXPR_ADD, expr_unary(a, EXPR_ABS, x), expr_unary(a, EXPR_ABS, y));
}

/* An expression that is 0 at the structural zeros of an operation that has some, given those of the earlier ones. */
static const expr *test_of(const guarder *g, nest *draft, const body_zeros *b, int k, const expr *const *tests)
{
    arena *a = g->scratch;
    const operation *op = &b->tape.operations[k];
    const expr *own = b->nodes[k];
    if (op->kind == EXPR_READ)
        return b->has_pole && draft->reference_count < NEST_MAX_REFERENCES / 2 ? reach_of_element(g, draft, own) : own;
    if (op->kind == EXPR_EQUAL)
        return own;

    const expr *x = op->kind == EXPR_WHEN ? own->operand[0] : tests[op->operand[0]];
    const expr *y = op->kind == EXPR_DIVIDE || expr_operand_count(op->kind) == 1 ? NULL : tests[op->operand[1]];
    if (!x || !y || x == y)
        return x ? x : y;
    return op->kind == EXPR_ADD || op->kind == EXPR_SUBTRACT ? either(a, x, y) : expr_binary(a, EXPR_WHEN, x, y);
}

/* Each endangered product gets a guard, unless it has the same test as the product that it is a factor of. */
nest *guard_each_point(const guarder *g, const nest *n, const body_zeros *b)
{
    arena *a = g->scratch;
    nest *draft = draft_of_nest(a, n);
    const int count = b->tape.count;
    const expr **tests = ARENA_NEW(a, const expr *, count), **bare = ARENA_NEW(a, const expr *, count);
    const expr **safe = ARENA_NEW(a, const expr *, count);
    for (int k = 0; k < count; k++) {
        const operation *op = &b->tape.operations[k];
        bare[k] = safe[k] = b->nodes[k];
        if (!b->operations[k].kind)
            continue;
        tests[k] = test_of(g, draft, b, k, tests);
        bare[k] = safe[k] = guard_with_operands(a, b, k, safe);
        if (!is_endangered(b, k))
            continue;

        expr *product = ARENA_COPY(a, bare[k], 1);
        for (int side = 0; side < 2; side++)
            if (tests[op->operand[side]] == tests[k])
                product->operand[side] = bare[op->operand[side]];
        bare[k] = product;
        safe[k] = expr_binary(a, EXPR_WHEN, tests[k], product);
    }
    return guard_rewritten(g, draft, safe[count - 1], all_loops(n));
}
