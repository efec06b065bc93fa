/* A large contraction must stay on multiply-adds. So with w a weight that has structural zeros,
 *
 *   dW[c,k] = w[n,k] * X[n,c]    becomes    live[n] = abs(w[n,k])
 *                                           used[n,c] = when(live[n], X[n,c])
 *                                           dW[c,k] = w[n,k] * used[n,c]
 *
 * A NaN in a row of X that has any weight is in the result too. */
#include "ad/guarder.h"
#include "ad/substitute.h"
#include "base/integer.h"
#include "loopnest/draft.h"
#include "loopnest/support.h"

enum {
    FEW_POINTS_AN_ELEMENT = 4, /* of its largest operand; a contraction then waits for memory, and a test is free */
    MAX_FACTORS = 8            /* in a product that is opened */
};

static bool is_product(const tape *t)
{
    for (const operation *op = t->operations; op < t->operations + t->count; op++) {
        const bool is_scaling = op->kind == EXPR_DIVIDE && t->operations[op->operand[1]].kind == EXPR_NUMBER;
        if (op->kind != EXPR_READ && op->kind != EXPR_NUMBER && op->kind != EXPR_NEGATE && op->kind != EXPR_MULTIPLY &&
            !is_scaling)
            return false;
    }
    return true;
}

bool guard_is_contraction(const nest *n, const body_zeros *b)
{
    for (int k = 0; k < b->tape.count; k++)
        if (b->nodes[k]->kind == EXPR_READ && b->operations[k].kind && b->tape.operations[k].loops == all_loops(n))
            return false;
    return is_product(&b->tape);
}

/* Whether operation w is a weight that needs a guard from the read k. */
static bool is_danger(const guarder *g, const nest *n, const body_zeros *b, int w, int k)
{
    if (k == w || b->nodes[w]->kind != EXPR_READ || b->nodes[k]->kind != EXPR_READ)
        return false;
    const zeros_kind weight = b->operations[w].kind;
    if (weight != ZEROS_SELECTED || nest_box_points(n) < GUARD_FEW_POINTS)
        return guard_endangers(&b->operations[k], weight);

    /* Behind `max` and `min` an operand can hide only an infinity. One that sums and products made from the variables
     * has none, unless the variables do or an earlier selection let one through. So a ReLU costs a network's inner
     * layers nothing. A Jacobian has weight in all rows, so it could guard data only at each point. */
    const value *of_weight = n->references[b->nodes[w]->reference].value,
                *operand = n->references[b->nodes[k]->reference].value;
    return b->operations[k].unbounded || (g->is_data[operand->id] && !g->known[of_weight->id].has_identity);
}

static loop_set stored_loops(const nest *n)
{
    loop_set loops = 0;
    for (int k = 0; k < n->stored_count; k++)
        loops |= reference_loops(&n->references[n->stored[k]]);
    return loops;
}

/* Whether a test at each point of a sparse nest would keep the optimizer from regrouping its dense factors. */
static bool has_dense_work(const nest *n, const reference *weight)
{
    if (n->stored_count)
        return __builtin_popcount(all_loops(n) & ~stored_loops(n)) > 1;
    return !n->references[0].value->array->sparse_axes && !weight->value->array->sparse_axes;
}

static bool is_bound_by_arithmetic(const nest *n, const reference *weight)
{
    int64_t largest = 0;
    for (int r = 0; r < n->reference_count; r++) {
        const array *of = n->references[r].value->array;
        if (of->pad != 0)
            return false;
        largest = r ? max64(largest, array_elements(of)) : 0;
    }
    const int64_t points = nest_box_points(n);
    return points >= GUARD_FEW_POINTS && points / FEW_POINTS_AN_ELEMENT > largest &&
           (!nest_is_sparse(n) || has_dense_work(n, weight));
}

/* A pattern ties a dense operand's rows to the weight's as a condition does, as a graph does its nodes. */
static bool is_pattern_for(const reference *factor, const reference *operand)
{
    return factor->value->array->sparse_axes && !operand->value->array->sparse_axes &&
           reference_loops(factor) & reference_loops(operand);
}

static loop_set condition_loops(const nest *n, const reference *operand)
{
    loop_set loops = stored_loops(n) & reference_loops(operand) ? stored_loops(n) : 0;
    for (int r = 1; r < n->reference_count; r++)
        if (is_pattern_for(&n->references[r], operand))
            loops |= reference_loops(&n->references[r]);
    for (int c = 0; c < n->constraint_count; c++)
        loops |= affine_loops(&n->constraints[c]);
    return loops;
}

/* The weight's loops that tell the rows of the operand apart. Under conditions, only those in the conditions do, if all
 * of them together would take as long as the contraction. */
static loop_set row_loops(const nest *n, const reference *weight, const reference *operand)
{
    const loop_set shared = reference_loops(operand) | condition_loops(n, operand);
    if (n->stored_count && !(stored_loops(n) & ~reference_loops(weight))) /* it is 0 off the pattern */
        return reference_loops(weight) & reference_loops(operand);
    const bool is_whole = ((reference_loops(weight) & shared) | condition_loops(n, operand)) == all_loops(n);
    return reference_loops(weight) & (is_whole ? condition_loops(n, operand) : shared);
}

/* A copy of the operand with 0 in the rows that meet only weights of 0. */
static const value *without_dead_rows(const guarder *g, const nest *n, reference weight, reference operand)
{
    arena *a = g->expansion->arena;
    const array *of = operand.value->array;
    const loop_set rows = row_loops(n, &weight, &operand);
    nest *draft = draft_of_nest(a, n);
    draft->constraint_count = draft->exclusion_count = 0;
    const expr *read = draft_read(a, draft, weight.value, weight.subscripts);
    affine *row = draft_lone_subscripts(a, rows);
    const value *weighted = guard_add_nest(g, draft, draft_array_over(a, n, rows, weight.value->array->name, of->type),
                                           "rows", row, expr_unary(a, EXPR_ABS, read));
    if (!weighted)
        return NULL;

    /* From the weight's rows to the operand's, which differ in a convolution. */
    int64_t *shape = ARENA_NEW(a, int64_t, of->rank);
    array model = {.name = of->name, .shape = shape, .type = of->type, .padded = of->padded};
    affine *from_point = ARENA_NEW(a, affine, of->rank), *from_element = ARENA_NEW(a, affine, of->rank);
    for (int axis = 0; axis < of->rank; axis++)
        if (affine_loops(&operand.subscripts[axis]) & (rows | condition_loops(n, &operand))) {
            from_point[model.rank] = operand.subscripts[axis];
            from_element[model.rank] = affine_of_loop(axis);
            shape[model.rank++] = of->shape[axis];
        }
    draft = draft_of_nest(a, n);
    const expr *meets = draft_read(a, draft, weighted, row);
    for (int r = 1; r < n->reference_count; r++)
        if (is_pattern_for(&n->references[r], &operand))
            meets = expr_binary(a, EXPR_MULTIPLY, meets,
                                expr_binary(a, EXPR_NOT_EQUAL, expr_read(a, r), expr_number(a, 0)));
    const value *live = guard_add_nest(g, draft, &model, "live", from_point, meets);
    if (!live)
        return NULL;

    draft = draft_over_array(a, operand.value);
    affine *element = draft->references[0].subscripts;
    const expr *test = draft_read(a, draft, live, from_element);
    return guard_add_nest(g, draft, of, "used", element,
                          expr_binary(a, EXPR_WHEN, test, draft_read(a, draft, operand.value, element)));
}

static nest *by_rows(const guarder *g, nest *n, const body_zeros *b)
{
    nest *copy = NULL;
    for (int w = 0; w < b->tape.count; w++)
        for (int k = 0; k < b->tape.count; k++) {
            const operation *weight = &b->tape.operations[w], *op = &b->tape.operations[k];
            if (!is_danger(g, n, b, w, k))
                continue;
            if (b->operations[w].kind == ZEROS_IDENTITY ||
                !is_bound_by_arithmetic(n, &n->references[weight->reference]))
                return guard_each_point(g, n, b);

            copy = copy ? copy : nest_copy(g->expansion->arena, n);
            const value *used =
                without_dead_rows(g, n, n->references[weight->reference], copy->references[op->reference]);
            if (!used)
                return NULL;
            for (int r = 1; r < n->reference_count; r++)
                if (reference_equal(&n->references[r], &n->references[op->reference]))
                    copy->references[r].value = used;
        }
    return copy ? copy : n;
}

/* A square of a sum is no sum of squares, so a read that is used twice cannot be opened. */
static int uses_of(const tape *t, int k)
{
    int uses = 0;
    for (const operation *op = t->operations; op < t->operations + t->count; op++)
        for (int side = 0; side < expr_operand_count(op->kind); side++)
            uses += op->operand[side] == k ? uses_of(t, (int)(op - t->operations)) : 0;
    return k == t->count - 1 ? 1 : uses;
}

/* Whether the value is a product of much smaller arrays, which the optimizer may never form. */
static bool is_expansion(const guarder *g, const nest *reader, const reference *read)
{
    const nest *maker = g->known[read->value->id].sum;
    if (!maker || maker->base || maker->constraint_count || nest_is_sparse(maker) ||
        maker->reference_count > MAX_FACTORS || !reference_covers_array(&maker->references[0], maker) ||
        reference_leaving_axis(read, reader) >= 0 || reader->loop_count + maker->loop_count > NEST_MAX_LOOPS ||
        nest_compute_type(maker) != nest_compute_type(reader))
        return false;
    for (int r = 1; r < maker->reference_count; r++)
        if (array_elements(maker->references[r].value->array) >
            array_elements(read->value->array) / FEW_POINTS_AN_ELEMENT)
            return false;
    const tape body = tape_of_nest(g->scratch, maker);
    return is_product(&body);
}

/* The maker's body at the element that is read. Its summed loops are added to the draft. */
static const expr *factors_of(const guarder *g, nest *draft, reference read)
{
    arena *a = g->scratch;
    const nest *maker = g->known[read.value->id].sum;
    affine images[NEST_MAX_LOOPS];
    substitute_images(maker, read.subscripts, images);
    for (int l = 0; l < maker->loop_count; l++)
        if (!(reference_loops(&maker->references[0]) & LOOP_BIT(l))) {
            images[l] = affine_of_loop(draft->loop_count);
            draft->loops[draft->loop_count] =
                (loop){arena_format(g->expansion->arena, "%s_%d", maker->loops[l].name, draft->loop_count),
                       maker->loops[l].extent};
            draft->loop_count++;
        }
    return substitute(a, draft, maker, maker->body, images);
}

/* A guard on such a value would force it to be stored, so the contraction reads its factors, and guards those. Returns
 * the nest itself if it reads none. */
static nest *with_factors(const guarder *g, nest *n, const body_zeros *b)
{
    for (int k = 0; k < b->tape.count && n->reference_count <= MAX_FACTORS; k++) {
        const reference *read = &n->references[b->tape.operations[k].reference];
        if (b->nodes[k]->kind != EXPR_READ || uses_of(&b->tape, k) > 1 || !is_expansion(g, n, read))
            continue;
        nest *draft = draft_of_nest(g->scratch, n);
        const expr **nodes = ARENA_NEW(g->scratch, const expr *, b->tape.count);
        for (int o = 0; o < b->tape.count; o++)
            nodes[o] = o == k ? factors_of(g, draft, *read) : guard_with_operands(g->scratch, b, o, nodes);
        return guard_rewritten(g, draft, nodes[b->tape.count - 1], all_loops(draft));
    }
    return n;
}

static bool has_danger(const guarder *g, const nest *n, const body_zeros *b)
{
    for (int w = 0; w < b->tape.count; w++)
        for (int k = 0; k < b->tape.count; k++)
            if (is_danger(g, n, b, w, k))
                return true;
    return false;
}

nest *guard_contraction(const guarder *g, nest *n, const body_zeros *b)
{
    if (!has_danger(g, n, b))
        return n;
    nest *opened = nest_box_points(n) < GUARD_FEW_POINTS ? n : with_factors(g, n, b);
    if (!opened || opened == n)
        return opened ? by_rows(g, n, b) : NULL;
    const body_zeros again = zeros_of_body(g->scratch, g->known, opened, true, NULL);
    return guard_contraction(g, opened, &again);
}
