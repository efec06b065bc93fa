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
