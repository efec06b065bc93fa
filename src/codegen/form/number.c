/* Arithmetic on scalars and vectors, and their moves. */
#include "codegen/form/node.h"

#include "loopnest/arithmetic.h"

#include <math.h>

enum { MAX_LANES = 64 };

static bool are_alike(form_value x, form_value y)
{
    return is_a(x, FORM_NUMBER) && form_accepts(x->type, y);
}

static form_value with_operation(struct form_node *node, expr_kind kind)
{
    node->operation = kind;
    return node;
}

form_value form_constant(form_function *f, form_type type, double number)
{
    assert(form_type_is(type, FORM_NUMBER));
    struct form_node *node = form_node(f, FORM_CONSTANT, form_scalar(type.element), (form_list){0});
    node->number = number;
    return form_splat(type, node);
}

form_value form_operation(expr_kind kind, form_value x, form_value y)
{
    assert(is_a(x, FORM_NUMBER) && expr_operand_count(kind) == (y ? 2 : 1));
    if (y) {
        const form_type type = is_vector(x) ? x->type : y->type;
        x = form_splat(type, x);
        y = form_splat(type, y);
    }

    if (dtype_is_integer(x->type.element) && (kind == EXPR_FLOOR || kind == EXPR_ROUND || kind == EXPR_MULTIPLY))
        return y ? MUL(x, y) : x;

    switch (kind) {
    case EXPR_NEGATE:
        return UNARY_NODE(FORM_NEGATE, x->type, x);
    case EXPR_F32:
        return form_convert(x->type, form_convert(form_vector(DTYPE_F32, x->type.lanes), x));
    case EXPR_F64:
        return x;
    case EXPR_ADD:
        return ADD(x, y);
    case EXPR_SUBTRACT:
        return SUB(x, y);
    case EXPR_DIVIDE:
        return x->type.element == DTYPE_I64 ? with_operation(NODE(FORM_OPERATION, x->type, x, y), kind) : DIV(x, y);
    default:
        return with_operation(NODE(FORM_OPERATION, x->type, x, y), kind);
    }
}

form_value form_reduce(reduction reduce, form_value x, form_value y)
{
    return reduce == REDUCE_PRODUCT ? MUL(x, y) : form_operation(reduction_operation(reduce), x, y);
}

/* Only the last product can meet a sum, so only that needs to be kept from fusing. Compilers share repeated parts. */
static form_value power(form_value base, double exponent, bool is_last)
{
    if (exponent < 0)
        return DIV(1, power(base, -exponent, false));
    if (exponent == 0.5)
        return form_operation(EXPR_SQRT, base, NULL);
    if (exponent == 1)
        return base;

    const double part = arithmetic_power_part(exponent);
    form_value x = power(base, part, false), y = power(base, exponent - part, false);
    return is_last ? form_operation(EXPR_MULTIPLY, x, y) : MUL(x, y);
}

/* FORM_ROOT_BASE changes the two bases at which a square root and pow disagree: -0 to 0, and -inf to inf. */
form_value form_unrolled_power(form_value x, double exponent)
{
    assert(is_a(x, FORM_NUMBER));
    return power(exponent == floor(exponent) ? x : UNARY_NODE(FORM_ROOT_BASE, x->type, x), exponent, true);
}

void form_add_product(form_value accumulator, form_value x, form_value y)
{
    assert(is_vector(accumulator) && accumulator->op == FORM_VARIABLE);
    x = form_convert(accumulator->type, x);
    y = form_convert(accumulator->type, y);
    form_do(NODE(FORM_ADD_PRODUCT, FORM_TYPE(VOID), accumulator, x, y));
}

void form_add_pair_products(form_value accumulator, form_value x, form_value y)
{
    assert(accumulator->op == FORM_VARIABLE && accumulator->type.element == DTYPE_I32 && are_alike(accumulator, x));
    form_do(NODE(FORM_ADD_PAIR_PRODUCTS, FORM_TYPE(VOID), accumulator, x, y));
}

form_value form_has_nan(form_value vector)
{
    assert(is_vector(vector));
    return UNARY_NODE(FORM_HAS_NAN, FORM_TYPE(TRUTH), vector);
}

form_value form_nonzero_lanes(form_value vector)
{
    assert(is_vector(vector));
    return UNARY_NODE(FORM_NONZERO_LANES, FORM_TYPE(UNSIGNED), vector);
}

form_value form_lowest_bit(form_value word)
{
    assert(is_a(word, FORM_UNSIGNED));
    return UNARY_NODE(FORM_LOWEST_BIT, FORM_TYPE(INDEX), word);
}

form_value form_is_minus_zero(form_value scalar)
{
    assert(is_a(scalar, FORM_NUMBER) && !is_vector(scalar));
    return UNARY_NODE(FORM_IS_MINUS_ZERO, FORM_TYPE(TRUTH), scalar);
}

form_value form_extreme_ignoring_nan(expr_kind kind, form_value x, form_value y)
{
    assert((kind == EXPR_MAX || kind == EXPR_MIN) && is_vector(x) && are_alike(x, y));
    return with_operation(NODE(FORM_EXTREME_IGNORING_NAN, x->type, x, y), kind);
}

void form_extreme_into(expr_kind kind, form_value accumulator, form_value y)
{
    assert((kind == EXPR_MAX || kind == EXPR_MIN) && accumulator->op == FORM_VARIABLE && are_alike(accumulator, y));
    form_do(with_operation(NODE(FORM_EXTREME_INTO, FORM_TYPE(VOID), accumulator, y), kind));
}

form_value form_met_invalid(form_function *f)
{
    return form_node(f, FORM_MET_INVALID, FORM_TYPE(TRUTH), (form_list){0});
}

void form_clear_invalid(form_function *f)
{
    form_do(form_node(f, FORM_CLEAR_INVALID, FORM_TYPE(VOID), (form_list){0}));
}

void form_raise_invalid_if(form_value condition)
{
    assert(is_a(condition, FORM_TRUTH));
    form_do(UNARY_NODE(FORM_RAISE_INVALID, FORM_TYPE(VOID), condition));
}

/* The node has the vector first. Its operation is EXPR_NEGATE if that is subtracted from the other. */
form_value form_sum_beside_extreme(expr_kind kind, form_value x, form_value y)
{
    assert(kind == EXPR_ADD || kind == EXPR_SUBTRACT);
    form_value vector = is_vector(x) ? x : y, other = is_vector(x) ? y : x;
    assert(is_vector(vector) && (are_alike(vector, other) || points_to_scalars(other)));
    assert(other->type.element == vector->type.element);
    return with_operation(NODE(FORM_SUM_BESIDE_EXTREME, vector->type, vector, other),
                          kind == EXPR_SUBTRACT && !is_vector(x) ? EXPR_NEGATE : kind);
}

form_value form_splat(form_type vector, form_value scalar)
{
    if (is_vector(scalar)) {
        assert(form_accepts(vector, scalar));
        return scalar;
    }
    scalar = form_convert(form_scalar(vector.element), scalar);
    return vector.lanes == 1 ? scalar : UNARY_NODE(FORM_SPLAT, vector, scalar);
}

form_value form_lane_numbers(form_function *f, form_type vector)
{
    return vector.lanes == 1 ? form_constant(f, vector, 0) : form_node(f, FORM_LANE_NUMBERS, vector, (form_list){0});
}

form_value form_half(form_value vector, bool upper)
{
    assert(is_vector(vector));
    form_value which = form_index(vector->owner, upper);
    return NODE(FORM_HALF, form_vector(vector->type.element, vector->type.lanes / 2), vector, which);
}

form_value form_shuffle(form_value x, form_value y, const int *picks)
{
    assert(is_vector(x) && are_alike(x, y) && x->type.lanes <= MAX_LANES);
    form_value operands[2 + MAX_LANES] = {x, y};
    for (int lane = 0; lane < x->type.lanes; lane++)
        operands[2 + lane] = form_index(x->owner, picks[lane]);
    return form_node(x->owner, FORM_SHUFFLE, x->type, (form_list){2 + x->type.lanes, operands});
}

form_value form_spread(form_value vector, int width, form_value within)
{
    assert(is_vector(vector) && vector->type.lanes % width == 0 && is_integer(within));
    return NODE(FORM_SPREAD, vector->type, vector, form_index(vector->owner, width), within);
}

/* Whether a mask has the one lane of a scalar. */
static form_value has_first_lane(form_value mask)
{
    return AND(LE(form_span_begin(mask), 0), GT(form_span_end(mask), 0));
}

form_value form_select(form_value mask, form_value inside, form_value outside)
{
    assert((!mask || is_a(mask, FORM_SPAN)) && are_alike(inside, outside));
    if (mask && !is_vector(inside))
        return CHOOSE(has_first_lane(mask), inside, outside);
    return mask ? NODE(FORM_SELECT, inside->type, mask, inside, outside) : inside;
}

form_value form_keep(form_value mask, form_value inside)
{
    assert((!mask || is_a(mask, FORM_SPAN)) && is_a(inside, FORM_NUMBER));
    if (mask && !is_vector(inside))
        return CHOOSE(has_first_lane(mask), inside, 0);
    return mask ? NODE(FORM_KEEP, inside->type, mask, inside) : inside;
}

static bool is_square(form_value array)
{
    return array->type.base == FORM_NUMBER && array->type.length == array->type.lanes;
}

void form_transpose(form_value square)
{
    assert(is_square(square));
    form_do(UNARY_NODE(FORM_TRANSPOSE, FORM_TYPE(VOID), square));
}

form_value form_load(form_type vector, form_value address)
{
    assert(points_to_scalars(address));
    if (vector.lanes > 1 && form_converts_by_lanes(vector.element, address->type.element))
        return NODE(FORM_LOAD_STRIDED, vector, address, form_index(address->owner, 1));
    const form_type stored = form_vector(address->type.element, vector.lanes);
    return form_convert(vector, vector.lanes == 1 ? AT(address, 0) : UNARY_NODE(FORM_LOAD, stored, address));
}

form_value form_load_lanes(form_type vector, form_value address, form_value stride, form_value mask, double fill)
{
    assert(points_to_scalars(address) && is_integer(stride) && (!mask || is_a(mask, FORM_SPAN)));
    if (!mask && (vector.lanes == 1 || form_is(stride, 1)))
        return form_load(vector, address);
    if (!mask)
        return NODE(FORM_LOAD_STRIDED, vector, address, stride);

    form_value others = form_constant(address->owner, form_scalar(vector.element), fill);
    if (vector.lanes == 1)
        return form_select(mask, form_load(vector, address), others);
    return NODE(FORM_LOAD_MASKED, vector, address, stride, mask, others);
}

form_value form_load_pairs(form_type vector, form_value address, form_value stride, int64_t distance, form_value mask)
{
    assert(vector.element == DTYPE_I32 && dtype_bytes(address->type.element) <= 2);
    if (vector.lanes > 1 && distance == 1 && form_is(stride, 2)) {
        mask = mask ? mask : SPAN(0, form_index(address->owner, vector.lanes));
        return NODE(FORM_LOAD_PAIRS, vector, address, mask);
    }
    form_value lower = form_load_lanes(vector, address, stride, mask, 0);
    return NODE(FORM_PAIR, vector, lower, form_load_lanes(vector, ADD(address, distance), stride, mask, 0));
}

void form_load_square(form_value square, form_value address, form_value stride, form_value count, int length)
{
    assert(is_square(square) && points_to_scalars(address) && is_integer(stride) && is_integer(count));
    form_value elements = form_index(square->owner, length);
    form_do(NODE(FORM_LOAD_SQUARE, FORM_TYPE(VOID), square, address, stride, count, elements));
}

void form_store(form_value address, form_value vector)
{
    assert(points_to_scalars(address) && !address->type.read_only && is_a(vector, FORM_NUMBER));
    form_value stored = form_convert(form_vector(address->type.element, vector->type.lanes), vector);
    if (is_vector(vector))
        form_do(NODE(FORM_STORE, FORM_TYPE(VOID), address, stored));
    else
        SET(AT(address, 0), stored);
}

void form_stream(form_value address, form_value vector)
{
    assert(points_to_scalars(address) && is_vector(vector) && address->type.element == vector->type.element);
    form_do(NODE(FORM_STREAM, FORM_TYPE(VOID), address, vector));
}

void form_end_streams(form_function *f)
{
    form_do(form_node(f, FORM_END_STREAMS, FORM_TYPE(VOID), (form_list){0}));
}

static void put(form_destination to, struct form_node *effect)
{
    assert(points_to_scalars(to.address) && !to.address->type.read_only && is_a(to.fresh, FORM_TRUTH));
    form_do(with_operation(effect, reduction_operation(to.reduce)));
}

void form_put(form_destination to, form_value mask, form_value vector)
{
    assert(is_a(vector, FORM_NUMBER) && (mask ? is_vector(vector) && is_a(mask, FORM_SPAN) : true));
    if (!is_vector(vector)) {
        put(to, NODE(FORM_PUT_ONE, FORM_TYPE(VOID), to.address, vector, to.fresh));
        return;
    }
    mask = mask ? mask : SPAN(0, form_index(vector->owner, vector->type.lanes));
    put(to, NODE(FORM_PUT, FORM_TYPE(VOID), to.address, to.stride, mask, vector, to.fresh));
}

void form_put_square(form_destination to, form_value square, form_value count, int length)
{
    assert(is_square(square) && is_integer(to.stride) && is_integer(count));
    form_value elements = form_index(square->owner, length);
    put(to, NODE(FORM_PUT_SQUARE, FORM_TYPE(VOID), square, to.address, to.stride, count, elements, to.fresh));
}

void form_prefetch(prefetch_kind kind, form_value address)
{
    assert(address->type.pointers);
    struct form_node *effect = UNARY_NODE(FORM_PREFETCH, FORM_TYPE(VOID), address);
    effect->prefetch = kind;
    form_do(effect);
}

form_value form_list_lines(form_value next, form_value end, form_value first, form_value reach)
{
    assert(form_accepts(form_pointer(FORM_TYPE(UNSIGNED)), next) && end->type.pointers);
    assert(is_a(first, FORM_UNSIGNED) && is_integer(reach));
    return NODE(FORM_LIST_LINES, form_copied_type(next->type), next, end, first, reach);
}

form_value form_take_number(form_value counter)
{
    assert(form_accepts(form_pointer(FORM_TYPE(INDEX)), counter));
    return UNARY_NODE(FORM_TAKE_NUMBER, FORM_TYPE(INDEX), counter);
}

void form_forget_memory(form_function *f)
{
    form_do(form_node(f, FORM_FORGET_MEMORY, FORM_TYPE(VOID), (form_list){0}));
}

void form_forget(form_value variable)
{
    assert(variable->op == FORM_VARIABLE && variable->type.pointers);
    form_do(UNARY_NODE(FORM_FORGET, FORM_TYPE(VOID), variable));
}
