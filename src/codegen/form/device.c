/* What only a device's kernels have. */
#include "codegen/form/node.h"

form_value form_thread(form_function *f)
{
    return form_node(f, FORM_THREAD, FORM_TYPE(INDEX), (form_list){0});
}

form_value form_block(form_function *f)
{
    return form_node(f, FORM_BLOCK, FORM_TYPE(INDEX), (form_list){0});
}

void form_barrier(form_function *f)
{
    form_do(form_node(f, FORM_BARRIER, FORM_TYPE(VOID), (form_list){0}));
}

form_value form_multiply_add(form_value x, form_value y, form_value z)
{
    assert(is_a(z, FORM_NUMBER) && !is_vector(z) && form_accepts(z->type, x) && form_accepts(z->type, y));
    return dtype_is_integer(z->type.element) ? ADD(MUL(x, y), z) : NODE(FORM_MULTIPLY_ADD, z->type, x, y, z);
}

/* Without a sign, a division by a constant takes fewer instructions. */
form_value form_digit(form_value number, int64_t unit, int64_t base)
{
    if (base == 1 || (unit == 1 && !base))
        return base ? form_index(number->owner, 0) : number;
    form_value quotient = DIV(form_convert(FORM_TYPE(UNSIGNED), number), unit);
    return form_convert(FORM_TYPE(INDEX), base ? REM(quotient, base) : quotient);
}

form_value form_warp_total(reduction reduce, form_value x, int count, int apart, form_value place)
{
    assert(is_a(x, FORM_NUMBER) && place->type.space == SPACE_SHARED);
    struct form_node *node =
        NODE(FORM_WARP_TOTAL, x->type, x, form_index(x->owner, count), form_index(x->owner, apart), place);
    node->operation = reduction_operation(reduce);
    return node;
}

void form_copy_ahead(form_value to, form_value from, int width, form_value reads)
{
    assert(to->type.space == SPACE_SHARED && from->type.space == SPACE_GLOBAL &&
           to->type.element == from->type.element);
    form_do(NODE(FORM_COPY_AHEAD, FORM_TYPE(VOID), to, from, reads, form_index(to->owner, width)));
}

void form_end_copies(form_function *f)
{
    form_do(form_node(f, FORM_END_COPIES, FORM_TYPE(VOID), (form_list){0}));
}

void form_await_copies(form_function *f, int pending)
{
    form_do(form_node(f, FORM_AWAIT_COPIES, FORM_TYPE(VOID), FORM_LIST(form_index(f, pending))));
}
