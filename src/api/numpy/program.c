/* The usual call of a compiled program. */
#include "api/numpy/objects.h"

#include <string.h>

enum { MAX_ARRAYS = 1024 }; /* of inputs, and of outputs */

/* -1 if it has none of them. */
static int type_of(const hbltile_array *described)
{
    static const char *const names[TYPES] = {"f32", "f64", "c64", "c128", "i64", "i32", "bool"};
    int type = described->sparse ? -1 : TYPES - 1;
    while (type >= 0 && strcmp(names[type], described->dtype) != 0)
        type--;
    return type;
}

/* Larger or negative integers may need another plan; see offered_type in python/hbltile/_stored_types.py. */
static bool has_small_integers(const numpy_array *array, int type, int64_t bytes)
{
    enum { SMALL = 1 << 20 };
    uint64_t bits = 0;
    for (int64_t at = 0; type == TYPE_I64 && at < bytes / (int64_t)sizeof(int64_t); at++)
        bits |= ((const uint64_t *)array->data)[at];
    for (int64_t at = 0; type == TYPE_I32 && at < bytes / (int64_t)sizeof(int32_t); at++)
        bits |= ((const uint32_t *)array->data)[at];
    return bits <= SMALL;
}

static bool fits(const python_host *host, const numpy_array *array, const hbltile_array *wanted)
{
    const int type = numpy_type_of(host, array);
    if (type < 0 || type != type_of(wanted) || !(array->flags & IN_C_ORDER) || array->rank != wanted->rank)
        return false;
    for (int axis = 0; axis < array->rank; axis++)
        if (array->shape[axis] != wanted->shape[axis])
            return false;
    return has_small_integers(array, type, wanted->bytes);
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
