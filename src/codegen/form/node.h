/* What the builders share. */
#ifndef CODEGEN_FORM_NODE_H
#define CODEGEN_FORM_NODE_H

#include "codegen/form/build.h"

#include <assert.h>

struct form_node *form_node(form_function *f, form_op op, form_type type, form_list operands);
/* It belongs to the function of its first operand. */
#define NODE(op, type, first, ...) form_node((first)->owner, (op), (type), FORM_LIST(first, __VA_ARGS__))
#define UNARY_NODE(op, type, x) form_node((x)->owner, (op), (type), FORM_LIST(x))

/* The operand as a value. A C integer becomes a number beside a number, a truth beside a truth, and else an index. */
form_value form_operand_beside(form_operand operand, form_value other);
/* Whether a variable or a parameter of the type can take the value as it is. */
bool form_accepts(form_type type, form_value value);
/* The type of a copy: a plain pointer in place of an array, and 64 bits in place of 32. */
form_type form_copied_type(form_type type);

static inline bool is_integer(form_value value)
{
    return form_type_is_integer(value->type);
}

static inline bool is_a(form_value value, form_base base)
{
    return form_type_is(value->type, base);
}

static inline bool is_vector(form_value value)
{
    return is_a(value, FORM_NUMBER) && value->type.lanes > 1;
}

static inline bool points_to_scalars(form_value value)
{
    return value->type.pointers == 1 && value->type.base == FORM_NUMBER && value->type.lanes == 1;
}

#endif
