#include "loopnest/run_limit.h"

#include "base/integer.h"
#include "loopnest/draft.h"
#include "loopnest/support.h"
#include "loopnest/tape.h"

#include <math.h>

/* A call of a kernel costs about as much as 2^12 points. */
enum { MIN_CHUNK = 16, MIN_CHUNK_POINTS = 1 << 15, MAX_CHUNKS = 32, MAX_DEPTH = 8 };

/* indices + times * scalar */
typedef struct {
    affine indices;
    int scalar, times;
} linear;

static bool is_position(const array *of)
{
    return of->rank == 0 && (of->type == DTYPE_I64 || of->type == DTYPE_I32);
}

static bool add_terms(const nest *n, const tape *t, int o, int sign, int depth, linear *sum)
{
    const operation *op = &t->operations[o];
    if (op->kind == EXPR_ADD || op->kind == EXPR_SUBTRACT)
        return depth < MAX_DEPTH && add_terms(n, t, op->operand[0], sign, depth + 1, sum) &&
               add_terms(n, t, op->operand[1], op->kind == EXPR_ADD ? sign : -sign, depth + 1, sum);

    if (op->kind == EXPR_INDEX) {
        affine_add_multiple(&sum->indices, sign, op->index);
    } else if (op->kind == EXPR_NUMBER && op->number == floor(op->number) && fabs(op->number) < 0x1p24) {
        sum->indices.constant += sign * (int64_t)op->number;
    } else if (op->kind == EXPR_READ && is_position(n->references[op->reference].value->array) && !sum->scalar) {
        sum->scalar = op->reference;
        sum->times = sign;
    } else {
        return false;
    }
    return true;
}

/* Whether the scalar and the loop's own value matter only to the comparison. */
static bool only_compares(arena *a, const tape *t, int comparison, const run_limit *limit)
{
    bool *matters = ARENA_NEW(a, bool, t->count);
    matters[t->body] = true;
    for (int o = t->body; o >= 0; o--) {
        const operation *op = &t->operations[o];
        if (!matters[o] || o == comparison)
            continue;
        if (op->kind == EXPR_INDEX ? op->index->coefficient[limit->loop] != 0
                                   : op->kind == EXPR_READ && op->reference == limit->scalar)
            return false;
        for (int k = 0; k < expr_operand_count(op->kind); k++)
            matters[op->operand[k]] = true;
    }
    return true;
}

/* A test is a product of comparisons. One that says `loop + rest <= scalar` is a limit. */
static bool find_limit(arena *a, const nest *n, const tape *t, int test, int depth, run_limit *limit)
{
    const operation *op = &t->operations[test];
    if (op->kind == EXPR_MULTIPLY)
        return depth < MAX_DEPTH && (find_limit(a, n, t, op->operand[0], depth + 1, limit) ||
                                     find_limit(a, n, t, op->operand[1], depth + 1, limit));

    const int sign = op->kind == EXPR_LESS || op->kind == EXPR_LESS_EQUAL ? 1 : -1;
    linear excess = {.indices.constant = op->kind == EXPR_LESS || op->kind == EXPR_GREATER};
    if ((sign < 0 && op->kind != EXPR_GREATER && op->kind != EXPR_GREATER_EQUAL) ||
        !add_terms(n, t, op->operand[0], sign, 0, &excess) || !add_terms(n, t, op->operand[1], -sign, 0, &excess) ||
        excess.times != -1)
        return false;

    limit->loop = -1;
    for (int l = 0; l < n->loop_count; l++)
        if (excess.indices.coefficient[l] == 1 &&
            (limit->loop < 0 || n->loops[l].extent > n->loops[limit->loop].extent))
            limit->loop = l;
    limit->scalar = excess.scalar;
    if (limit->loop < 0)
        return false;
    excess.indices.coefficient[limit->loop] = 0;
    limit->reach = -affine_range(&excess.indices, n).low;
    limit->sure = -affine_range(&excess.indices, n).high;
    limit->is_whole_test = depth == 0;
    limit->is_inside = false;
    return only_compares(a, t, test, limit);
}

static bool is_number(const tape *t, int o, double number)
{
    return t->operations[o].kind == EXPR_NUMBER && t->operations[o].number == number;
}

/* The test where it fails the body is the identity, or -1. For other reductions than sums a `where` gives the body
 * when(test, e) + when(test == 0, identity). */
static int test_of_body(const nest *n, const tape *t)
{
    const operation *all = t->operations, *body = &all[t->body];
    if (n->reduce == REDUCE_SUM)
        return body->kind == EXPR_WHEN ? body->operand[0] : -1;

    const operation *inside = &all[body->operand[0]], *outside = &all[body->operand[1]],
                    *fails = &all[outside->operand[0]];
    const bool has_form = body->kind == EXPR_ADD && inside->kind == EXPR_WHEN && outside->kind == EXPR_WHEN &&
                          is_number(t, outside->operand[1], reduction_identity(n->reduce)) &&
                          fails->kind == EXPR_EQUAL && fails->operand[0] == inside->operand[0] &&
                          is_number(t, fails->operand[1], 0);
    return has_form ? inside->operand[0] : -1;
}

static bool choose_chunk(const nest *n, run_limit *limit)
{
    limit->extent = n->loops[limit->loop].extent;
    const int64_t least = max64(MIN_CHUNK, ceil_div(MIN_CHUNK_POINTS, nest_box_points(n) / limit->extent));
    for (int64_t chunks = min64(MAX_CHUNKS, limit->extent / least); chunks >= 2; chunks--)
        if (limit->extent % chunks == 0) {
            limit->chunk = limit->extent / chunks;
            return true;
        }
    return false;
}

/* A kernel takes one address for all references to a value, and guards padding by the loops' values. */
static bool find_advances(const nest *n, run_limit *limit)
{
    for (int r = 0; r < n->reference_count; r++) {
        const reference *own = &n->references[r];
        if (reference_loops(own) & LOOP_BIT(limit->loop) && reference_leaving_axis(own, n) >= 0)
            return false;
        limit->advances[r] =
            reference_offset(own).coefficient[limit->loop] * limit->chunk * dtype_bytes(own->value->array->type);
        for (int earlier = 0; earlier < r; earlier++)
            if (n->references[earlier].value == own->value && limit->advances[earlier] != limit->advances[r])
                return false;
    }
    return true;
}

bool run_limit_of(const nest *n, run_limit *limit)
{
    bool has_position = false;
    for (int r = 1; r < n->reference_count; r++)
        has_position |= is_position(n->references[r].value->array);
    const dtype result = n->references[0].value->array->type;
    if (!has_position || n->constraint_count || n->epilogue || (n->base && !n->accumulates) || nest_is_sparse(n) ||
        nest_box_points(n) == 0 || result != nest_compute_type(n))
        return false;

    arena scratch = {0};
    const tape t = tape_of_nest(&scratch, n);
    const int test = test_of_body(n, &t);
    const bool found = test >= 0 && find_limit(&scratch, n, &t, test, 0, limit);
    arena_free(&scratch);
    return found && choose_chunk(n, limit) && find_advances(n, limit);
}

const nest *run_limit_chunk(arena *a, const nest *n, const run_limit *limit)
{
    nest *chunk = nest_copy(a, n);
    chunk->loops[limit->loop].extent = limit->chunk;
    if (limit->is_inside)
        chunk->body = (n->reduce == REDUCE_SUM ? n->body : n->body->operand[0])->operand[1];
    chunk->accumulates = true;
    chunk->base = n->references[0].value; /* what the chunks before it have left */
    return chunk;
}
