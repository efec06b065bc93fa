#include "api/numpy/objects.h"

static const int TYPE_NUMBERS[TYPES] = {11, 12, 14, 15, 7, 5, 0}, TYPE_BYTES[TYPES] = {4, 8, 8, 16, 8, 4, 1};

static bool is_native(char byte_order)
{
    return byte_order == '=' || byte_order == '|'; /* the latter for single bytes */
}

int numpy_type_of(const python_host *host, const numpy_array *array)
{
    if (array->type != host->array_type || !(array->flags & ALIGNED) || !is_native(array->element->byte_order))
        return -1;
    int type = TYPES - 1;
    while (type >= 0 && TYPE_NUMBERS[type] != array->element->number)
        type--;
    return type;
}

python_object *numpy_new_array(const python_host *host, int type, int rank, const int64_t *shape, bool is_fortran)
{
    double bytes = TYPE_BYTES[type];
    for (int axis = 0; axis < rank; axis++)
        bytes *= (double)shape[axis];
    python_object *usual = bytes >= (double)host->recycled_bytes ? host->set_allocator(host->allocator) : NULL;
    python_object *result =
        host->new_array(host->array_type, rank, shape, TYPE_NUMBERS[type], NULL, NULL, 0, is_fortran, NULL);
    if (!result)
        host->clear_error();
    if (usual) {
        host->drop(host->set_allocator(usual));
        host->drop(usual);
    }
    return result;
}

python_object *python_truth(const python_host *host, bool is_true)
{
    python_object *truth = is_true ? host->yes : host->no;
    host->hold(truth);
    return truth;
}
