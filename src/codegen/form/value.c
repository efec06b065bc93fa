/* Integers, truths, pointers, records and spans. */
#include "codegen/form/node.h"

#include "base/integer.h"

struct form_node *form_node(form_function *f, form_op op, form_type type, form_list operands)
{
    struct form_node *node = arena_alloc(f->arena, 1, sizeof *node + (size_t)operands.count * sizeof(form_value));
    node->op = op;
    node->type = type;
    node->owner = f;
    for (int k = 0; k < operands.count; k++)
        if (operands.items[k]) {
            assert(operands.items[k]->owner == f);
            node->operands[node->operand_count++] = operands.items[k];
        }
    return node;
}

static form_value integer_of(form_function *f, form_type type, int64_t integer)
{
    struct form_node *node = form_node(f, FORM_INTEGER, type, (form_list){0});
    node->integer = integer;
    return node;
}

form_value form_index(form_function *f, int64_t integer)
{
    return integer_of(f, FORM_TYPE(INDEX), integer);
}

form_value form_truth(form_function *f, bool holds)
{
    return integer_of(f, FORM_TYPE(TRUTH), holds);
}

form_value form_null(form_function *f, form_type pointer)
{
    assert(pointer.pointers);
    return integer_of(f, pointer, 0);
}

bool form_is(form_value value, int64_t integer)
{
    return value->op == FORM_INTEGER && value->integer == integer;
}

form_value form_operand_beside(form_operand operand, form_value other)
{
    if (operand.value)
        return operand.value;
    assert(other);
    if (is_a(other, FORM_NUMBER))
        return form_constant(other->owner, other->type, (double)operand.integer);
    if (is_a(other, FORM_TRUTH) && (operand.integer == 0 || operand.integer == 1))
        return form_truth(other->owner, operand.integer);
    return form_index(other->owner, operand.integer);
}

bool form_accepts(form_type type, form_value value)
{
    const form_type given = value->type;
    if (form_type_is_integer(type))
        return type.base == FORM_TRUTH ? is_a(value, FORM_TRUTH) : is_integer(value);
    if (given.read_only && !type.read_only)
        return false;
    if (type.base == FORM_VOID && type.pointers == 1)
        return given.pointers == 1;
    return type.base == given.base && type.element == given.element && type.lanes == given.lanes &&
           type.pointers == given.pointers && type.record == given.record;
}

form_type form_copied_type(form_type type)
{
    if (type.pointers)
        return form_in(type.space, (type.read_only ? form_read_only_pointer : form_pointer)(form_target(type)));
    return type.base == FORM_INT32 || type.base == FORM_UINT32 ? FORM_TYPE(INDEX) : type;
}

/* False if C would leave the result undefined, or if the operation is too rare to fold. */
static bool compute(form_op op, int64_t x, int64_t y, int64_t *result)
{
    switch (op) {
    case FORM_ADD:
        return !__builtin_add_overflow(x, y, result);
    case FORM_SUBTRACT:
        return !__builtin_sub_overflow(x, y, result);
    case FORM_MULTIPLY:
        return !__builtin_mul_overflow(x, y, result);
    case FORM_DIVIDE:
    case FORM_REMAINDER:
        if (y > 0)
            *result = op == FORM_DIVIDE ? x / y : x % y;
        return y > 0;
    case FORM_MIN:
    case FORM_MAX:
        *result = op == FORM_MIN ? min64(x, y) : max64(x, y);
        return true;
    default:
        *result = x < y    ? op == FORM_LESS || op == FORM_LESS_EQUAL || op == FORM_NOT_EQUAL
                  : x == y ? op == FORM_LESS_EQUAL || op == FORM_EQUAL || op == FORM_GREATER_EQUAL
                           : op == FORM_NOT_EQUAL || op == FORM_GREATER_EQUAL || op == FORM_GREATER;
        return op >= FORM_LESS && op <= FORM_GREATER;
    }
}

/* The result if an operand is the operation's identity, or settles it; else NULL. */
static form_value simplified(form_op op, form_value x, form_value y)
{
    switch (op) {
    case FORM_ADD:
    case FORM_BIT_OR:
        return form_is(y, 0) ? x : form_is(x, 0) ? y : NULL;
    case FORM_SUBTRACT:
    case FORM_SHIFT_LEFT:
    case FORM_SHIFT_RIGHT:
        return form_is(y, 0) ? x : NULL;
    case FORM_MULTIPLY:
    case FORM_AND:
        return form_is(y, 1) || form_is(x, 0) ? x : form_is(x, 1) || form_is(y, 0) ? y : NULL;
    case FORM_OR:
        return form_is(y, 0) || form_is(x, 1) ? x : form_is(x, 0) || form_is(y, 1) ? y : NULL;
    case FORM_DIVIDE:
        return form_is(y, 1) ? x : NULL;
    case FORM_REMAINDER:
        return form_is(y, 1) ? form_index(x->owner, 0) : NULL;
    default:
        return NULL;
    }
}

static form_value integer_operation(form_op op, form_value x, form_value y)
{
    const bool are_truths = is_a(x, FORM_TRUTH) && is_a(y, FORM_TRUTH);
    assert(are_truths || (op != FORM_AND && op != FORM_OR));
    const bool is_unsigned = (is_a(x, FORM_UNSIGNED) || is_a(y, FORM_UNSIGNED)) && op != FORM_MIN && op != FORM_MAX;
    form_type common = is_unsigned ? FORM_TYPE(UNSIGNED) : FORM_TYPE(INDEX);
    if (are_truths && (op == FORM_AND || op == FORM_OR || op == FORM_BIT_AND || op == FORM_BIT_OR))
        common = FORM_TYPE(TRUTH);
    const form_type result = op >= FORM_LESS ? FORM_TYPE(TRUTH) : common;

    form_function *f = x->owner;
    int64_t folded = 0;
    if (x->op == FORM_INTEGER && y->op == FORM_INTEGER && (!is_unsigned || (x->integer >= 0 && y->integer >= 0)) &&
        compute(op, x->integer, y->integer, &folded))
        return integer_of(f, result, folded);
    x = form_convert(common, x);
    y = form_convert(common, y);
    form_value simple = simplified(op, x, y);
    return simple ? simple : form_node(f, op, result, FORM_LIST(x, y));
}

static form_value pointer_operation(form_op op, form_value x, form_value y)
{
    if (y->type.pointers) {
        assert(op == FORM_SUBTRACT || op == FORM_EQUAL || op == FORM_NOT_EQUAL);
        return NODE(op, op == FORM_SUBTRACT ? FORM_TYPE(INDEX) : FORM_TYPE(TRUTH), x, y);
    }
    if (op == FORM_NOT_EQUAL && form_is(y, 0))
        return NODE(op, FORM_TYPE(TRUTH), x, y);
    assert(op == FORM_ADD && is_integer(y) && (x->type.base != FORM_VOID || x->type.pointers > 1));
    return form_is(y, 0) ? x : NODE(op, form_copied_type(x->type), x, y);
}

form_value form_binary(form_op op, form_operand left, form_operand right)
{
    form_value x = form_operand_beside(left, right.value), y = form_operand_beside(right, x);
    if (x->type.pointers)
        return pointer_operation(op, x, y);
    if (is_integer(x) && is_integer(y))
        return integer_operation(op, x, y);

    assert(is_a(x, FORM_NUMBER) && is_a(y, FORM_NUMBER) && x->type.element == y->type.element);
    const form_type type = is_vector(x) ? x->type : y->type;
    const bool compares = op >= FORM_LESS && op <= FORM_GREATER;
    assert(compares ? type.lanes == 1 : op <= FORM_DIVIDE);
    x = form_splat(type, x);
    y = form_splat(type, y);
    return NODE(op, compares ? FORM_TYPE(TRUTH) : type, x, y);
}

form_value form_not(form_value truth)
{
    assert(is_a(truth, FORM_TRUTH));
    if (truth->op == FORM_INTEGER)
        return form_truth(truth->owner, !truth->integer);
    return UNARY_NODE(FORM_NOT, truth->type, truth);
}

form_value form_expect(form_value truth, bool usually)
{
    assert(is_a(truth, FORM_TRUTH));
    form_value expected = form_truth(truth->owner, usually);
    return NODE(FORM_EXPECT, truth->type, truth, expected);
}

form_value form_choose(form_value condition, form_operand if_true, form_operand if_false)
{
    form_value zero = form_index(condition->owner, 0);
    form_value yes = form_operand_beside(if_true, if_false.value ? if_false.value : zero);
    form_value no = form_operand_beside(if_false, yes);
    if (is_integer(yes) && yes->type.base != no->type.base) {
        const form_type common = is_a(yes, FORM_UNSIGNED) || is_a(no, FORM_UNSIGNED) ? FORM_TYPE(UNSIGNED) : zero->type;
        yes = form_convert(common, yes);
        no = form_convert(common, no);
    }

    assert(is_a(condition, FORM_TRUTH) && form_accepts(yes->type, no));
    if (condition->op == FORM_INTEGER)
        return condition->integer ? yes : no;
    return NODE(FORM_CHOOSE, yes->type.pointers ? form_copied_type(yes->type) : yes->type, condition, yes, no);
}

form_value form_convert(form_type type, form_value value)
{
    const form_type from = value->type;
    if (type.pointers || from.pointers) {
        assert((type.pointers || type.base == FORM_UNSIGNED) && (from.pointers || from.base == FORM_UNSIGNED));
        return UNARY_NODE(FORM_CONVERT, type, value);
    }

    assert(form_type_is_integer(type) || type.base == FORM_NUMBER);
    assert((is_integer(value) || from.base == FORM_NUMBER) && max64(type.lanes, 1) == max64(from.lanes, 1));
    if (type.base == from.base && type.element == from.element)
        return value;
    if (value->op == FORM_INTEGER && type.base == FORM_NUMBER)
        return form_constant(value->owner, type, (double)value->integer);
    if (value->op == FORM_INTEGER)
        return integer_of(value->owner, type, value->integer);
    return UNARY_NODE(FORM_CONVERT, type, value);
}

form_value form_item(form_value items, form_operand index)
{
    form_value number = index.value ? index.value : form_index(items->owner, index.integer);
    assert(is_integer(number) && (items->type.pointers || is_vector(items)));
    return NODE(FORM_ITEM, is_vector(items) ? form_scalar(items->type.element) : form_target(items->type), items,
                number);
}

form_value form_field_of(form_value record, int field)
{
    assert(is_a(record, FORM_RECORD) && field < record->type.record->field_count);
    assert(record->type.record->fields[field].name);
    struct form_node *node = UNARY_NODE(FORM_FIELD, record->type.record->fields[field].type, record);
    node->field = field;
    return node;
}

form_value form_aggregate(form_function *f, form_type type, form_list items)
{
    assert(items.count > 0 && items.count <= (type.length ? type.length : type.record->field_count));
    for (int k = 0; k < items.count; k++)
        assert(form_accepts(type.length ? form_target(type) : type.record->fields[k].type, items.items[k]));
    return form_node(f, FORM_AGGREGATE, type, items);
}

form_value form_span(form_operand first, form_operand after)
{
    form_value begin = form_operand_beside(first, after.value), end = form_operand_beside(after, begin);
    assert(is_integer(begin) && is_integer(end));
    return NODE(FORM_MAKE_SPAN, FORM_TYPE(SPAN), begin, end);
}

form_value form_span_begin(form_value span)
{
    assert(is_a(span, FORM_SPAN));
    return span->op == FORM_MAKE_SPAN ? span->operands[0] : UNARY_NODE(FORM_SPAN_BEGIN, FORM_TYPE(INDEX), span);
}

form_value form_span_end(form_value span)
{
    assert(is_a(span, FORM_SPAN));
    return span->op == FORM_MAKE_SPAN ? span->operands[1] : UNARY_NODE(FORM_SPAN_END, FORM_TYPE(INDEX), span);
}

form_value form_clip(form_value span, form_value at, form_value stride)
{
    assert(is_a(span, FORM_SPAN) && is_integer(at) && is_integer(stride) && !form_is(stride, 0));
    return NODE(FORM_CLIP, span->type, span, at, stride);
}

form_value form_only_if(form_value span, form_value condition)
{
    assert(is_a(span, FORM_SPAN) && is_a(condition, FORM_TRUTH));
    return form_is(condition, true) ? span : NODE(FORM_ONLY_IF, span->type, span, condition);
}
