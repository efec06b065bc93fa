/* The steps of a call to numpy.einsum, in the notation of numpy.einsum_path. */
#include "api/einsum.h"
#include "api/options.h"
#include "machine/machine.h"
#include "opt/order/network.h"
#include "report/json.h"

#include <math.h>
#include <string.h>

/* Without a limit, intermediates may take this share of the memory that the operands and the result leave, since the
 * caller holds other things too. Operands may be mapped from files, so some is always allowed. */
static const double SHARE_OF_REST = 0.5, LEAST_SHARE = 0.1;

typedef struct {
    einsum_call call;
    int element_bytes;
    const int *given;
    const hbltile_options *options;
} path_call;

typedef struct {
    network network;
    const char **labels; /* by index */
    double elements;     /* of the operands and the result */
} labelled_network;

static int number_of(const json_t *numbers, const json_t *label)
{
    return (int)json_integer_value(json_object_get(numbers, json_string_value(label)));
}

/* In the root, each label's extent gives way to its number. Axes of extent 1 take no part. */
static labelled_network network_of(arena *a, const einsum_call *call, json_t *root)
{
    json_t *by_label = json_object_get(root, "extents"), *value;
    const size_t count = json_object_size(by_label);
    const char **labels = ARENA_NEW(a, const char *, count), *label;
    int64_t *extents = ARENA_NEW(a, int64_t, count);
    int numbered = 0;
    json_object_foreach (by_label, label, value) {
        labels[numbered] = label;
        extents[numbered] = json_integer_value(value) > 1 ? json_integer_value(value) : 1;
        json_integer_set(value, numbered++);
    }

    index_list *operands = ARENA_NEW(a, index_list, call->count);
    const int64_t *shape = call->extents;
    double elements = 0, result_elements = 1;
    size_t axis;
    for (int k = 0; k < call->count; shape += call->ranks[k++]) {
        json_array_foreach (json_array_get(json_object_get(root, "inputs"), (size_t)k), axis, value)
            if (shape[axis] > 1)
                index_list_insert(a, &operands[k], number_of(by_label, value));
        elements += index_list_points(&operands[k], extents);
    }

    bool *in_result = ARENA_NEW(a, bool, count);
    json_array_foreach (json_object_get(root, "output"), axis, value) {
        const int index = number_of(by_label, value);
        in_result[index] = true;
        result_elements *= (double)extents[index];
    }
    return (labelled_network){
        {call->count, numbered, operands, in_result, extents}, labels, elements + result_elements};
}

/* NumPy numbers a step's tensors by their places in a list, from which it removes them and to which it adds the
 * product. */
typedef struct {
    int count, made;
    int *tensors;
} tensor_list;

static tensor_list list_of_operands(arena *a, int count)
{
    const tensor_list list = {count, count, ARENA_NEW(a, int, count)};
    for (int k = 0; k < count; k++)
        list.tensors[k] = k;
    return list;
}

/* The places of the step's tensors hold -1. */
static void finish_step(tensor_list *list)
{
    int kept = 0;
    for (int k = 0; k < list->count; k++)
        if (list->tensors[k] >= 0)
            list->tensors[kept++] = list->tensors[k];
    list->tensors[kept] = list->made++;
    list->count = kept + 1;
}

static bool read_path(arena *a, const path_call *job, network_path *path, hbltile_diag *diag)
{
    tensor_list list = list_of_operands(a, job->call.count);
    for (const int *at = job->given; *at > 0; at += 1 + *at) {
        network_step *step = ARENA_PUSH(a, path->steps, path->step_count);
        for (int k = 1; k <= *at; k++) {
            if (at[k] < 0 || at[k] >= list.count)
                return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                                 "step %d of the path names operand %d, but those left run from 0 to %d",
                                 path->step_count - 1, at[k], list.count - 1);
            if (list.tensors[at[k]] < 0)
                return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "step %d of the path names operand %d twice",
                                 path->step_count - 1, at[k]);
            *ARENA_PUSH(a, step->tensors, step->count) = list.tensors[at[k]];
            list.tensors[at[k]] = -1;
        }
        finish_step(&list);
    }
    return list.count == 1 ||
           DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "the path ends with %d operands left, and not one", list.count);
}

static void write_path(arena *a, json_t *root, const labelled_network *n, const network_path *path)
{
    json_t *steps = report_add(root, "steps", json_array());
    tensor_list list = list_of_operands(a, n->network.operand_count);
    for (const network_step *step = path->steps; step < path->steps + path->step_count; step++) {
        json_t *entry = report_add(steps, NULL, json_object());
        json_t *places = report_add(entry, "operands", json_array()), *open = report_add(entry, "result", json_array());
        for (int k = 0; k < step->count; k++) {
            int place = list.count - 1;
            while (list.tensors[place] != step->tensors[k])
                place--;
            report_add(places, NULL, json_integer(place));
            list.tensors[place] = -1;
        }
        finish_step(&list);
        for (int k = 0; k < step->open.count; k++)
            report_add(open, NULL, json_string(n->labels[step->open.items[k]]));
    }

    json_t *slices = report_add(root, "slices", json_object());
    for (int index = 0; index < n->network.index_count; index++)
        if (path->slice_extents[index] < n->network.extents[index])
            report_add(slices, n->labels[index], json_integer(path->slice_extents[index]));
}

static bool find_limit(const path_call *job, const labelled_network *n, double *bytes, hbltile_diag *diag)
{
    *bytes = (double)job->options->settings.memory_bytes;
    if (*bytes > 0)
        return true;

    machine m;
    if (!machine_detect(&m, diag))
        return false;
    const double whole = (double)m.memory_bytes;
    *bytes = fmax(SHARE_OF_REST * (whole - n->elements * job->element_bytes), LEAST_SHARE * whole);
    return true;
}

static bool find_path(arena *a, void *context, json_t *root, hbltile_diag *diag)
{
    const path_call *job = context;
    if (job->element_bytes < 1)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "an element has at least one byte, not %d",
                         job->element_bytes);
    if (!einsum_write_indices(a, &job->call, root, diag))
        return false;

    const labelled_network n = network_of(a, &job->call, root);
    network_path path = {0};
    double limit;
    if (!find_limit(job, &n, &limit, diag) || (job->given && !read_path(a, job, &path, diag)))
        return false;
    if (path.step_count)
        path = network_follow(a, &n.network, path.step_count, path.steps, limit / job->element_bytes);
    else
        path = network_order(a, &n.network, limit / job->element_bytes);

    write_path(a, root, &n, &path);
    report_add(root, "flops", report_flops(path.flops));
    report_add(root, "temporary_bytes", report_flops(path.peak * job->element_bytes));
    report_add(root, "memory_bytes", report_flops(floor(limit)));
    json_object_del(root, "extents");
    return true;
}

hbltile_status hbltile_einsum_path(char **json, const char *subscripts, int count, const int *ranks,
                                   const int64_t *extents, int element_bytes, const int *given,
                                   const hbltile_options *options, hbltile_diag *diag)
{
    path_call job = {{subscripts, count, ranks, extents, true}, element_bytes, given, options_or_defaults(options)};
    return api_call_for_json(json, find_path, &job, diag);
}
