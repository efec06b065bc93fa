/* A nest is cleared first exactly when its kernels cannot tell an element's first term from the others. The same holds
 * of a kernel that would clear it, so this is done by plain loops. */
#include "exec/emit/emit_clearing.h"

#include "codegen/lower/common.h"
#include "exec/reference/plain_order.h"

#include <assert.h>

void emit_clearing(c_file *file, const nest *given, int vector_bytes, const char *name)
{
    arena scratch = {0};
    const nest *n = plain_clearing_nest(&scratch, given);
    const array *of = n->references[0].value->array;
    form_module m = {.arena = &scratch, .vector_bytes = vector_bytes};
    form_function *f = form_add_function(&m, name, FUNCTION_ORDINARY, FORM_TYPE(VOID));
    form_value out = form_parameter(f, "out", form_pointer(form_scalar(of->type))), loops[NEST_MAX_LOOPS];

    const schedule order = plain_order(&scratch, n);
    for (int depth = 0; depth < order.loop_count; depth++) {
        const int l = schedule_loop_index(&order.loops[depth]);
        assert(l >= 0);
        const bool is_vector = depth == order.loop_count - 1 && (reference_loops(&n->references[0]) & LOOP_BIT(l));
        loops[l] = FOR_AS(is_vector ? LOOP_INDEPENDENT : LOOP_SERIAL, f, "i", 0, n->loops[l].extent, 1);
    }

    /* The offset is found axis by axis, so that nothing overflows where the element exists. */
    form_value is_named = form_truth(f, true), offset = form_index(f, 0);
    for (int axis = 0; axis < of->rank; axis++) {
        form_value subscript = lower_affine(f, &n->references[0].subscripts[axis], loops);
        offset = ADD(MUL(offset, of->shape[axis]), subscript);
        if (plain_may_leave(n, &n->references[0], axis))
            is_named = AND(is_named, lower_holds(subscript, &(condition){.high = of->shape[axis] - 1}));
    }
    for (int c = 0; c < n->constraint_count; c++)
        is_named = AND(is_named, GE(lower_affine(f, &n->constraints[c], loops), 0));

    form_if(is_named);
    form_store(ADD(out, offset), form_constant(f, form_scalar(DTYPE_F64), reduction_identity(n->reduce)));
    form_end_all(f, 1 + order.loop_count);
    c_print(file, &m);
    arena_free(&scratch);
}
