/* The usual call of einsum. The interpreter's lock guards the plans. */
#include "api/numpy/objects.h"

#include "base/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_OPERANDS = 11 }; /* the search for the order of more takes milliseconds, which Ctrl-C would wait for */
enum { MAX_AXES = 128, MAX_PLANS = 1024, BUCKETS = 1024 };
enum { MAX_SERIAL_CYCLES = 30000 }; /* see hbltile_contraction_cycles */

static const char BLAS_LETTERS[] = "sdcz";

/* The arguments of hbltile_contraction_plan, and the arrays. The result is the last of each. */
typedef struct {
    int count, axis_count, type, flags; /* of the operands: the last two are those of any, and those of all */
    char types[MAX_OPERANDS + 2];
    int ranks[MAX_OPERANDS + 1], labels[MAX_AXES];
    int64_t axes[2 * MAX_AXES];
    void *arrays[MAX_OPERANDS + 1];
} request;

typedef struct known_call {
    struct known_call *next; /* in its bucket */
    int holders;
    hbltile_contraction *contraction; /* NULL if the library has refused it */
    double cycles, runs_left;
    size_t key_bytes;
    int64_t key[];
} known_call;

static known_call *buckets[BUCKETS];
static int known_count;

static void drop(known_call *known)
{
    if (--known->holders)
        return;
    hbltile_contraction_free(known->contraction);
    free(known);
}

int hbltile_numpy_forget(void)
{
    const int count = known_count;
    for (int b = 0; b < BUCKETS; b++)
        while (buckets[b]) {
            known_call *known = buckets[b];
            buckets[b] = known->next;
            drop(known);
        }
    known_count = 0;
    return count;
}

static void add_array(request *r, const numpy_array *array, int type)
{
    int64_t *axes = r->axes + 2 * (ptrdiff_t)r->axis_count;
    for (int axis = 0; axis < array->rank; axis++) {
        axes[axis] = array->shape[axis];
        axes[array->rank + axis] = array->strides[axis];
    }
    r->axis_count += array->rank;
    r->types[r->count] = BLAS_LETTERS[type];
    r->ranks[r->count] = array->rank;
    r->arrays[r->count++] = array->data;
    r->types[r->count] = 0;
}

static bool read_operand(const python_host *host, request *r, const numpy_array *array)
{
    const int type = numpy_type_of(host, array);
    if (type < 0 || type >= TYPE_I64 || r->axis_count + array->rank > MAX_AXES / 2 ||
        (r->count && ((type ^ r->type) & IS_DOUBLE)))
        return false;

    r->type |= type;
    r->flags &= array->flags;
    add_array(r, array, type);
    return true;
}

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/* Labels every axis, and gives the result's rank and shape. -1 if the text is not of the plain kind, is wrong, or only
 * rearranges one operand, of which NumPy gives a view. */
static int read_subscripts(request *r, const char *text, ptrdiff_t length, int64_t *shape)
{
    uint8_t numbers['z' + 1] = {0}; /* one more than each letter's label */
    int64_t extents[MAX_AXES];
    const char *at = text;
    int label_count = 0, first = 0;
    for (int k = 0; k < r->count; first += r->ranks[k++]) {
        for (int axis = 0; axis < r->ranks[k]; axis++, at++) {
            if (!is_letter(*at))
                return -1;
            uint8_t *number = &numbers[(uint8_t)*at];
            if (!*number) {
                extents[label_count] = 1;
                *number = (uint8_t)++label_count;
            }
            r->labels[first + axis] = *number - 1;
            if (r->axes[2 * first + axis] != 1)
                extents[*number - 1] = r->axes[2 * first + axis];
        }
        if (*at++ != (k + 1 < r->count ? ',' : '-'))
            return -1;
    }
    if (*at++ != '>')
        return -1;

    const ptrdiff_t rank = text + length - at;
    if (rank > label_count || (r->count == 1 && rank == label_count))
        return -1;
    for (int axis = 0; axis < rank; axis++) {
        if (!is_letter(at[axis]) || !numbers[(uint8_t)at[axis]])
            return -1;
        r->labels[first + axis] = numbers[(uint8_t)at[axis]] - 1;
        shape[axis] = extents[r->labels[first + axis]];
    }
    return (int)rank;
}

static bool compiles_on_demand(void)
{
    const char *policy = getenv("HBLTILE_COMPILE");
    return !policy || !*policy || strcmp(policy, "auto") == 0;
}

static void make_plan(const python_host *host, const request *r, known_call *known)
{
    if (!compiles_on_demand() ||
        hbltile_contraction_plan(&known->contraction, r->types, r->ranks, r->labels, r->axes, NULL) != HBLTILE_OK)
        return;
    known->cycles = hbltile_contraction_cycles(known->contraction);
    const bool may_gain = known->cycles > MAX_SERIAL_CYCLES && !(r->type & IS_COMPLEX);
    known->runs_left = may_gain ? host->patience * hbltile_contraction_runs_to_repay(known->contraction) : INFINITY;
}

/* NULL if memory is short. */
static known_call *find_plan(const python_host *host, const request *r)
{
    int64_t key[MAX_OPERANDS + 1 + 3 * MAX_AXES];
    int words = 0;
    for (int k = 0; k < r->count; k++)
        key[words++] = (int64_t)r->count << 16 | r->ranks[k] << 8 | r->types[k];
    for (int axis = 0; axis < r->axis_count; axis++) {
        key[words++] = r->labels[axis];
        key[words++] = r->axes[axis];
        key[words++] = r->axes[r->axis_count + axis];
    }
    uint64_t hash = 0;
    for (int w = 0; w < words; w++)
        hash = hash * 1000003 + (uint64_t)key[w];

    const size_t bytes = (size_t)words * sizeof *key;
    known_call **bucket = &buckets[random_hash(0, hash) % BUCKETS];
    for (known_call *known = *bucket; known; known = known->next)
        if (known->key_bytes == bytes && memcmp(known->key, key, bytes) == 0)
            return known;

    if (known_count == MAX_PLANS)
        hbltile_numpy_forget();
    known_call *known = malloc(sizeof *known + bytes);
    if (!known)
        return NULL;
    *known = (known_call){*bucket, .holders = 1, .key_bytes = bytes};
    memcpy(known->key, key, bytes);
    make_plan(host, r, known);
    known_count++;
    return *bucket = known;
}

/* Another thread may forget the plan meanwhile. */
static bool run(const python_host *host, known_call *known, void *const *arrays)
{
    known->runs_left--;
    known->holders++;
    void *state = known->cycles > MAX_SERIAL_CYCLES ? host->release_lock() : NULL;
    const hbltile_status status = hbltile_contraction_run(known->contraction, arrays, NULL);
    if (state)
        host->take_lock(state);
    drop(known);
    return status == HBLTILE_OK;
}

/* NULL unless the call is of the usual kind. */
static python_object *read_call(const python_host *host, python_object *call, bool keeps_order, request *r)
{
    r->count = r->axis_count = r->type = 0;
    r->flags = ~0;
    const ptrdiff_t count = host->tuple_size(call) - 1;
    if (count < 1 || count > MAX_OPERANDS)
        return NULL;
    for (ptrdiff_t k = 1; k <= count; k++)
        if (!read_operand(host, r, (const numpy_array *)host->tuple_item(call, k)))
            return NULL;

    ptrdiff_t length;
    int64_t shape[MAX_AXES];
    const char *text = host->utf8(host->tuple_item(call, 0), &length);
    if (!text)
        host->clear_error();
    const int rank = text ? read_subscripts(r, text, length, shape) : -1;
    const bool is_fortran = keeps_order && (r->flags & (IN_C_ORDER | IN_FORTRAN_ORDER)) == IN_FORTRAN_ORDER;
    python_object *result = rank < 0 ? NULL : numpy_new_array(host, r->type, rank, shape, is_fortran);
    if (result)
        add_array(r, (const numpy_array *)result, r->type);
    return result;
}

python_object *hbltile_numpy_einsum(const python_host *host, python_object *call, int keeps_order)
{
    request r;
    python_object *result = read_call(host, call, keeps_order, &r);
    known_call *known = result ? find_plan(host, &r) : NULL;
    const bool is_ours = known && known->contraction && known->cycles <= host->most_cycles;
    const bool is_hot = is_ours && known->runs_left <= 0;
    if (is_ours && !is_hot && run(host, known, r.arrays))
        return result;

    host->drop(result);
    return python_truth(host, is_hot);
}
