#include "codegen/lower/common.h"

#include "loopnest/counting/region.h"

/* A compiler's time grows faster than the number of series that are written out in one function. */
enum { MAX_INLINED_SERIES = 12 };

form_module *lower_start_module(arena *a, int vector_bytes, const tape *body)
{
    int series = 0;
    for (int o = 0; o < body->count; o++)
        series += expr_has(body->operations[o].kind, OP_SERIES);
    const form_module m = {.arena = a, .vector_bytes = vector_bytes, .calls_series = series > MAX_INLINED_SERIES};
    return ARENA_COPY(a, &m, 1);
}

kernel_entry lower_start_entry(form_module *m, const char *name, form_inlining inlining)
{
    kernel_entry entry = {.f = form_add_function(m, name, inlining, FORM_TYPE(VOID))};
    entry.arrays = form_parameter(entry.f, "arrays", ARRAYS_TYPE);
    entry.workspace = form_parameter(entry.f, "workspace", form_pointer(FORM_TYPE(VOID)));
    entry.parts = form_parameter(entry.f, "parts", PARTS_TYPE);
    return entry;
}

form_value lower_affine(form_function *f, const affine *linear, const form_value *loops)
{
    form_value sum = form_index(f, linear->constant);
    FOR_EACH_LOOP (l, affine_loops(linear))
        sum = ADD(sum, MUL(linear->coefficient[l], loops[l]));
    return sum;
}

form_value lower_holds(form_value at, const condition *c)
{
    if (c->low > c->high)
        return form_truth(at->owner, false);
    if (c->low == -NO_LIMIT)
        return LE(at, c->high);
    if (c->high == NO_LIMIT)
        return GE(at, c->low);
    return LE(form_convert(FORM_TYPE(UNSIGNED), ADD(at, -c->low)), c->high - c->low);
}

form_value lower_clip(form_value span, form_value at, int64_t stride, const condition *c)
{
    if (!stride)
        return form_only_if(span, lower_holds(at, c));
    if (c->low != -NO_LIMIT)
        span = form_clip(span, ADD(at, -c->low), form_index(at->owner, stride));
    if (c->high != NO_LIMIT)
        span = form_clip(span, SUB(c->high, at), form_index(at->owner, -stride));
    return span;
}

form_value lower_operation(const tape *t, const operation *op, form_value x, form_value y)
{
    if (op->is_narrow && x->type.element != DTYPE_F32) {
        form_value second = y ? form_convert(form_vector(DTYPE_F32, y->type.lanes), y) : NULL;
        form_value narrow = lower_operation(t, op, form_convert(form_vector(DTYPE_F32, x->type.lanes), x), second);
        return form_convert(form_vector(x->type.element, narrow->type.lanes), narrow);
    }
    if (arithmetic_unrolls_power(t, op))
        return form_unrolled_power(x, t->operations[op->operand[1]].number);
    return form_operation(op->kind, x, y);
}
