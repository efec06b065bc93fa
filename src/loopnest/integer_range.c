#include "loopnest/integer_range.h"

#include "loopnest/draft.h"
#include "loopnest/operations.h"
#include "loopnest/support.h"
#include "loopnest/tape.h"

#include <math.h>

number_range range_of_type(dtype type)
{
    return (number_range){(double)dtype_least(type), (double)dtype_most(type)};
}

number_range range_union(number_range x, number_range y)
{
    return (number_range){fmin(x.low, y.low), fmax(x.high, y.high)};
}

static double magnitude(number_range x)
{
    return fmax(fabs(x.low), fabs(x.high));
}

static number_range either_sign(double size)
{
    return isnan(size) ? (number_range){-HUGE_VAL, HUGE_VAL} : (number_range){-size, size};
}

number_range range_of_operation(expr_kind kind, number_range x, number_range y)
{
    switch (kind) {
    case EXPR_NEGATE:
        return (number_range){-x.high, -x.low};
    case EXPR_ABS:
        return (number_range){0, magnitude(x)};
    case EXPR_ADD:
        return (number_range){x.low + y.low, x.high + y.high};
    case EXPR_SUBTRACT:
        return (number_range){x.low - y.high, x.high - y.low};
    case EXPR_MULTIPLY:
        return either_sign(magnitude(x) * magnitude(y));
    case EXPR_DIVIDE:
        return either_sign(y.low > 0 || y.high < 0 ? magnitude(x) / fmin(fabs(y.low), fabs(y.high)) + 1 : HUGE_VAL);
    case EXPR_POWER:
        return either_sign(pow(magnitude(x), y.high));
    case EXPR_MAX:
        return (number_range){fmax(x.low, y.low), fmax(x.high, y.high)};
    case EXPR_MIN:
        return (number_range){fmin(x.low, y.low), fmin(x.high, y.high)};
    case EXPR_WHEN:
        return range_union(y, (number_range){0, 0});
    default:
        return expr_has(kind, OP_COMPARISON) ? (number_range){0, 1} : x;
    }
}

static nest_range range_of_body(const nest *n, const number_range *of_references)
{
    arena scratch = {0};
    const tape t = tape_of_nest(&scratch, n);
    number_range *ranges = ARENA_NEW(&scratch, number_range, t.count);
    double largest = 0;
    for (int o = 0; o < t.count; o++) {
        const operation *op = &t.operations[o];
        if (op->kind == EXPR_NUMBER) {
            ranges[o] = (number_range){op->number, op->number};
        } else if (op->kind == EXPR_INDEX) {
            const interval reach = affine_range(op->index, n);
            ranges[o] = (number_range){(double)reach.low, (double)reach.high};
        } else if (op->kind == EXPR_READ) {
            const array *of = n->references[op->reference].value->array;
            ranges[o] = of_references[op->reference];
            ranges[o] = of->padded ? range_union(ranges[o], (number_range){of->pad, of->pad}) : ranges[o];
        } else {
            ranges[o] = range_of_operation(op->kind, ranges[op->operand[0]], ranges[op->operand[1]]);
        }
        largest = fmax(largest, magnitude(ranges[o]));
    }
    const nest_range body = {ranges[t.body], largest};
    arena_free(&scratch);
    return body;
}

nest_range range_of_integer_nest(const nest *n, const number_range *of_references)
{
    const double identity = reduction_identity(n->reduce);
    const number_range nothing = {identity, identity}, before = n->base ? of_references[0] : nothing;
    if (nest_box_points(n) == 0)
        return (nest_range){range_union(before, nothing), 0};

    const bool fills = !n->constraint_count && reference_fills_array(&n->references[0], n);
    const double terms = loops_extent(nest_meeting_loops(n), n);
    const nest_range body = range_of_body(n, of_references);
    number_range reduced = body.result;
    if (n->reduce == REDUCE_SUM && terms > 1)
        reduced = (number_range){terms * fmin(reduced.low, 0), terms * fmax(reduced.high, 0)};
    if (n->reduce == REDUCE_PRODUCT)
        reduced = either_sign(pow(fmax(magnitude(reduced), 1), terms));

    number_range result =
        n->accumulates ? range_of_operation(reduction_operation(n->reduce), before, reduced) : reduced;
    result = fills ? result : range_union(result, range_union(before, n->accumulates ? before : nothing));
    return (nest_range){result, fmax(body.largest, fmax(magnitude(reduced), magnitude(result)))};
}

/* How much of the body's value lanes of i32 would keep. */
typedef enum { KEEPS_NOTHING, KEEPS_LOW_BITS, KEEPS_ALL } kept_bits;

static kept_bits kept_by_operation(const operation *op, const kept_bits *kept)
{
    if (op->kind == EXPR_NUMBER || op->kind == EXPR_READ)
        return op->kind == EXPR_READ || fabs(op->number) < 0x1p31 ? KEEPS_ALL : KEEPS_NOTHING;
    kept_bits least = KEEPS_ALL;
    for (int k = 0; k < expr_operand_count(op->kind); k++)
        least = kept[op->operand[k]] < least ? kept[op->operand[k]] : least;

    if (op->kind == EXPR_NEGATE || op->kind == EXPR_POWER || expr_has(op->kind, OP_INTEGRAL))
        return least == KEEPS_NOTHING ? least : KEEPS_LOW_BITS;
    const bool chooses = expr_operand_count(op->kind) == 2 && expr_has(op->kind, OP_EXACT);
    return chooses && least == KEEPS_ALL ? least : KEEPS_NOTHING;
}

static kept_bits kept_in_i32(const nest *n)
{
    bool is_narrow = n->reduce == REDUCE_SUM;
    for (int r = 1; r < n->reference_count; r++)
        is_narrow &= n->references[r].value->array->type != DTYPE_I64;
    if (!is_narrow || nest_compute_type(n) != DTYPE_I64)
        return KEEPS_NOTHING;

    arena scratch = {0};
    const tape t = tape_of_nest(&scratch, n);
    kept_bits *kept = ARENA_NEW(&scratch, kept_bits, t.count);
    for (int o = 0; o < t.count; o++)
        kept[o] = kept_by_operation(&t.operations[o], kept);
    const kept_bits body = kept[t.body];
    arena_free(&scratch);
    return body;
}

bool nest_may_wrap_in_i32(const nest *n)
{
    return kept_in_i32(n) != KEEPS_NOTHING;
}

dtype nest_lane_type(const nest *n)
{
    const dtype stored = n->references[0].value->array->type;
    const bool is_narrow = stored == DTYPE_I32 || stored == DTYPE_I16 || stored == DTYPE_I8;
    if (stored == DTYPE_BOOL && !n->accumulates && !nest_meeting_loops(n) && kept_in_i32(n) == KEEPS_ALL)
        return DTYPE_I32;
    return is_narrow && nest_may_wrap_in_i32(n) ? DTYPE_I32 : nest_compute_type(n);
}
