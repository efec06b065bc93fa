#include "opt/storage/accumulators.h"

#include "loopnest/builder.h"
#include "loopnest/draft.h"
#include "loopnest/integer_range.h"
#include "loopnest/operations.h"
#include "loopnest/support.h"

static const value *wide_twin(builder *b, const value *model, dtype type)
{
    array *twin = builder_new_array(b, model->array, arena_format(b->arena, "%s_wide", model->array->name));
    twin->type = type;
    return builder_new_value(b, twin);
}

static const value *add_copy(builder *b, const value *to, const value *from, position at)
{
    builder_add(b, statement_of_nest(draft_whole_copy(b->arena, to, from, at)));
    return to;
}

/* Whether each element gets at most one point. */
static bool keeps_points_apart(const nest *n)
{
    const reference *left = &n->references[0];
    loop_set meeting = all_loops(n);
    for (int axis = 0; axis < left->value->array->rank; axis++)
        if (__builtin_popcount(affine_loops(&left->subscripts[axis])) == 1)
            meeting &= ~affine_loops(&left->subscripts[axis]);
    return !meeting;
}

/* The map that gives each element what the nest makes of its base and of `term`. The nest covers its array. */
static nest *as_update(arena *a, const nest *n, const value *term)
{
    nest *draft = draft_of_nest(a, n);
    const reference left = n->references[0];
    const expr *old = draft_read(a, draft, n->base, left.subscripts);
    const expr *added = term ? draft_read(a, draft, term, left.subscripts) : n->body;
    return draft_finish(a, draft, left, expr_binary(a, reduction_operation(n->reduce), old, added), 0, NULL);
}

/* Products of narrow integers are fastest on the floating-point units, and exact there while all that is computed stays
 * within the significand. Gives f32 or f64 if that is so and the sum cannot wrap round, and else i64. */
static dtype exact_type(arena *a, const nest *n)
{
    number_range *ranges = ARENA_NEW(a, number_range, n->reference_count);
    for (int r = 1; r < n->reference_count; r++)
        ranges[r] = range_of_type(n->references[r].value->array->type);
    nest alone = *n;
    alone.base = NULL;
    alone.accumulates = false;

    const nest_range range = range_of_integer_nest(&alone, ranges);
    const number_range fits = range_of_type(n->references[0].value->array->type);
    if (!(range.result.low >= fits.low && range.result.high <= fits.high && range.largest <= 0x1p52))
        return DTYPE_I64;
    return range.largest <= 0x1p24 ? DTYPE_F32 : DTYPE_F64;
}

static nest *with_result(arena *a, const nest *n, const value *result, const value *base)
{
    nest *copy = nest_copy(a, n);
    copy->references[0].value = result;
    copy->base = base;
    copy->accumulates &= base != NULL;
    return copy;
}

/* Whether the nest only picks one of its terms, and reads no integer that f32 would round. */
static bool picks_in_f32(const nest *n)
{
    for (int r = 1; r < n->reference_count; r++) {
        const dtype type = n->references[r].value->array->type;
        if (type == DTYPE_I32 || type == DTYPE_I64)
            return false;
    }
    return n->reduce == REDUCE_MAX || n->reduce == REDUCE_MIN;
}

typedef struct {
    const expr *wide, *narrow; /* as it is in f64, and with the roundings of f32 */
    bool reads_reals;
} twin_parts;

static twin_parts twins_of(arena *a, const nest *n, const operation *op, const twin_parts *earlier)
{
    if (op->kind == EXPR_NUMBER)
        return (twin_parts){expr_number(a, op->number), expr_number(a, dtype_stored(DTYPE_F32, op->number)), false};
    if (op->kind == EXPR_INDEX)
        return (twin_parts){expr_index(a, op->index), expr_index(a, op->index), false};
    if (op->kind == EXPR_READ) {
        const expr *read = expr_read(a, op->reference);
        return (twin_parts){read, read, !dtype_is_integer(n->references[op->reference].value->array->type)};
    }

    expr wide = {.kind = op->kind}, narrow = wide;
    bool reads_reals = false;
    for (int k = 0; k < expr_operand_count(op->kind); k++) {
        const twin_parts *operand = &earlier[op->operand[k]];
        wide.operand[k] = operand->wide;
        narrow.operand[k] = operand->narrow;
        reads_reals |= operand->reads_reals;
    }
    const bool jumps = expr_has(op->kind, OP_COMPARISON) || op->kind == EXPR_FLOOR || op->kind == EXPR_ROUND;
    const expr *unrounded = ARENA_COPY(a, &narrow, 1);
    return (twin_parts){jumps && reads_reals ? unrounded : ARENA_COPY(a, &wide, 1),
                        jumps ? unrounded : expr_unary(a, EXPR_F32, unrounded), reads_reals};
}

/* The body of an f32 nest, to be computed in f64. Comparisons, floor and round still get their reals as f32 gives them,
 * since q == 0.1 and x * y == m would otherwise never hold. */
static const expr *body_for_f64(arena *a, const nest *n)
{
    const tape body = tape_of_nest(a, n);
    twin_parts *parts = ARENA_NEW(a, twin_parts, body.count);
    for (int o = 0; o < body.count; o++)
        parts[o] = twins_of(a, n, &body.operations[o], parts);
    return parts[body.body].wide;
}

static nest *widen_nest(builder *b, nest *n, void *context)
{
    (void)context;
    arena *a = b->arena;
    const value *result = n->references[0].value;
    const dtype stored = result->array->type, computed = dtype_is_plain(stored) ? stored : nest_compute_type(n);
    const bool is_map = keeps_points_apart(n);
    if (dtype_is_plain(stored) || nest_is_sparse(n) || (is_map && n->reduce == REDUCE_SUM && !n->accumulates))
        return n;

    const bool updates = n->base && n->accumulates && !n->constraint_count && reference_covers_array(n->references, n);
    nest *update = is_map && updates && stored != computed ? as_update(a, n, NULL) : NULL;
    if (update)
        return update;

    const bool sums_integers = computed == DTYPE_I64 && n->reduce == REDUCE_SUM && !is_map && (!n->base || updates);
    const dtype exact = sums_integers ? exact_type(a, n) : DTYPE_I64;
    if (exact != DTYPE_I64) {
        const value *sum = wide_twin(b, result, exact);
        builder_add(b, statement_of_nest(with_result(a, n, sum, NULL)));
        if (!n->base)
            return draft_whole_copy(a, result, sum, n->at);
        return as_update(a, n, add_copy(b, wide_twin(b, result, stored), sum, n->at));
    }
    if (stored == computed)
        return n;

    /* A count can pass 2^24, whatever it counts, and so can what an extreme starts from. */
    const bool needs_f64 = computed == DTYPE_F32 && dtype_is_integer(stored);
    if (needs_f64 && picks_in_f32(n) && (!n->base || updates)) {
        const value *extreme = wide_twin(b, result, DTYPE_F32);
        builder_add(b, statement_of_nest(with_result(a, n, extreme, NULL)));
        if (!n->base)
            return draft_whole_copy(a, result, extreme, n->at);
        return as_update(a, n, add_copy(b, wide_twin(b, result, DTYPE_F64), extreme, n->at));
    }

    const value *total = wide_twin(b, result, needs_f64 ? DTYPE_F64 : computed);
    const value *base = n->base ? add_copy(b, builder_new_version(b, total), n->base, n->at) : NULL;
    nest *widened = with_result(a, n, total, base);
    if (needs_f64)
        widened->body = body_for_f64(a, n);
    builder_add(b, statement_of_nest(widened));
    return draft_whole_copy(a, result, total, n->at);
}

const program *accumulators_widen(arena *a, const program *p)
{
    bool is_plain = true;
    for (int v = 0; v < p->value_count; v++)
        is_plain &= dtype_is_plain(p->values[v]->array->type);
    if (is_plain)
        return p;

    builder b = builder_start(a, p);
    builder_add_rewritten(&b, p->body, widen_nest, NULL);
    return b.program;
}
