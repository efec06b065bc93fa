#include "exec/strided.h"

#include "base/integer.h"

#include <string.h>

enum { EDGE = 32 /* of the squares that a transposition is done in */, MIN_SHARED = 1 << 16 };

/* The caller's strides are those of whole complex numbers. */
static array as_given(const array *of)
{
    array given = *of;
    given.rank -= of->has_pairs;
    given.type = array_given_type(of);
    return given;
}

bool strided_is_dense(const array *stored, const int64_t *strides)
{
    const array given = as_given(stored), *of = &given;
    int64_t dense = dtype_bytes(of->type);
    for (int axis = of->rank - 1; strides && axis >= 0 && array_elements(of) > 0; dense *= of->shape[axis--])
        if (of->shape[axis] > 1 && strides[axis] != dense)
            return false;
    return true;
}

static int64_t distance(int64_t stride)
{
    return stride == INT64_MIN ? INT64_MAX : abs64(stride);
}

bool strided_is_distinct(const array *stored, const int64_t *strides)
{
    const array given = as_given(stored), *of = &given;
    for (int axis = 0; axis < of->rank; axis++) {
        int64_t span = dtype_bytes(of->type), own = distance(strides[axis]);
        for (int other = 0; other < of->rank; other++)
            if (other != axis && distance(strides[other]) <= own)
                span = saturating_add(span, saturating_mul(distance(strides[other]), of->shape[other] - 1));
        if (of->shape[axis] > 1 && own < span)
            return false;
    }
    return true;
}

/* The last axis, and the other one along which the strided buffer is closest together. */
typedef struct {
    const array *array;
    const int64_t *strides;
    int64_t dense_strides[ARRAY_MAX_RANK];
    int near, last;
    int64_t lines, bands;
    bool gathers;
} crossing;

static void copy_line(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count, int64_t size)
{
    if (to_step == size && from_step == size)
        memcpy(to, from, (size_t)(count * size));
    else if (size == 2 * sizeof(double))
        for (int64_t k = 0; k < count; k++)
            memcpy(to + k * to_step, from + k * from_step, 2 * sizeof(double));
    else if (size == sizeof(double))
        for (int64_t k = 0; k < count; k++)
            memcpy(to + k * to_step, from + k * from_step, sizeof(double));
    else if (size == sizeof(float))
        for (int64_t k = 0; k < count; k++)
            memcpy(to + k * to_step, from + k * from_step, sizeof(float));
    else
        for (int64_t k = 0; k < count; k++)
            memcpy(to + k * to_step, from + k * from_step, (size_t)size);
}

/* Up to EDGE lines that are neighbours along the near axis. */
static void copy_band(const crossing *c, char *dense, char *strided, int64_t number)
{
    const int64_t *shape = c->array->shape, size = dtype_bytes(c->array->type), step = c->strides[c->last];
    int64_t first = number % c->bands * EDGE, rest = number / c->bands, length = shape[c->last];
    for (int axis = c->last - 1; axis >= 0; axis--)
        if (axis != c->near) {
            dense += rest % shape[axis] * c->dense_strides[axis];
            strided += rest % shape[axis] * c->strides[axis];
            rest /= shape[axis];
        }
    for (int64_t from = 0, run = step == size ? length : EDGE; from < length; from += run)
        for (int64_t line = first; line < min64(first + EDGE, c->lines); line++) {
            char *packed = dense + line * c->dense_strides[c->near] + from * size;
            char *spread = strided + line * c->strides[c->near] + from * step;
            if (c->gathers)
                copy_line(packed, size, spread, step, min64(run, length - from), size);
            else
                copy_line(spread, step, packed, size, min64(run, length - from), size);
        }
}

static void cross(const array *stored, char *dense, char *strided, const int64_t *strides, bool gathers, int threads)
{
    const array given = as_given(stored), *of = &given;
    crossing c = {.array = of, .strides = strides, .last = of->rank - 1, .gathers = gathers};
    int64_t stride = dtype_bytes(of->type), elements = array_elements(of);
    for (int axis = c.last; axis >= 0; stride *= of->shape[axis--])
        c.dense_strides[axis] = stride;
    for (int axis = 1; axis < c.last; axis++)
        if (of->shape[c.near] == 1 || (of->shape[axis] > 1 && distance(strides[axis]) < distance(strides[c.near])))
            c.near = axis;
    c.lines = c.last > 0 ? of->shape[c.near] : 1;
    c.bands = (c.lines + EDGE - 1) / EDGE;
    int64_t count = elements / of->shape[c.last] / c.lines * c.bands;
#pragma omp parallel for schedule(static) num_threads(threads) if (elements >= MIN_SHARED)
    for (int64_t number = 0; number < count; number++)
        copy_band(&c, dense, strided, number);
}

void strided_gather(const array *of, void *dense, const void *first, const int64_t *strides, int threads)
{
    cross(of, dense, (char *)first, strides, true, threads); /* it is only read */
}

void strided_scatter(const array *of, void *first, const int64_t *strides, const void *dense, int threads)
{
    cross(of, (char *)dense, first, strides, false, threads);
}
