/* The usual call of a compiled program. */
#include "api/numpy/objects.h"

#include <string.h>

enum { MAX_ARRAYS = 1024 }; /* of inputs, and of outputs */

/* -1 for all but the four. */
static int type_of(const hbltile_array *described)
{
    static const char *const names[] = {"f32", "f64", "c64", "c128"};
    int type = described->sparse ? -1 : IS_DOUBLE | IS_COMPLEX;
    while (type >= 0 && strcmp(names[type], described->dtype) != 0)
        type--;
    return type;
}

static bool fits(const python_host *host, const numpy_array *array, const hbltile_array *wanted)
{
    const int type = numpy_type_of(host, array);
    if (type < 0 || type != type_of(wanted) || !(array->flags & IN_C_ORDER) || array->rank != wanted->rank)
        return false;
    for (int axis = 0; axis < array->rank; axis++)
        if (array->shape[axis] != wanted->shape[axis])
            return false;
    return true;
}

static bool find_inputs(const python_host *host, const hbltile_program *program, python_object *given,
                        const char *is_given, const void **inputs)
{
    ptrdiff_t left = host->dict_size(given);
    const hbltile_array *wanted;
    for (int i = 0; (wanted = hbltile_program_input(program, i)); i++) {
        if (i == MAX_ARRAYS || wanted->sparse)
            return false;
        const numpy_array *array = is_given[i] ? (const numpy_array *)host->dict_item(given, wanted->name) : NULL;
        if (is_given[i] && (!array || !fits(host, array, wanted)))
            return false;
        inputs[i] = array ? array->data : NULL;
        left -= is_given[i];
    }
    return left == 0;
}

static bool add_outputs(const python_host *host, const hbltile_program *program, python_object *results, void **outputs)
{
    const hbltile_array *made;
    for (int o = 0; (made = hbltile_program_output(program, o)); o++) {
        const int type = o < MAX_ARRAYS ? type_of(made) : -1;
        python_object *array = type < 0 ? NULL : numpy_new_array(host, type, made->rank, made->shape, false);
        if (!array)
            return false;
        outputs[o] = ((const numpy_array *)array)->data;
        const int has_failed = host->dict_add(results, made->name, array);
        host->drop(array);
        if (has_failed) {
            host->clear_error();
            return false;
        }
    }
    return true;
}

int hbltile_numpy_call(const python_host *host, const python_call *call, python_object *given, python_object *results)
{
    const void *inputs[MAX_ARRAYS];
    void *outputs[MAX_ARRAYS];
    if (!find_inputs(host, call->program, given, call->is_given, inputs) ||
        !add_outputs(host, call->program, results, outputs))
        return -1;

    void *state = host->release_lock();
    const hbltile_status status = hbltile_kernel_run(call->kernel, inputs, outputs, call->diag);
    host->take_lock(state);
    return (int)status;
}
