#include "exec/buffer.h"

#include "base/integer.h"
#include "exec/sparse/data.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { HUGE_PAGE_BYTES = 2 << 20, SHARED_BYTES = 128 << 10 };

int64_t buffer_bytes(const array *a)
{
    return a->sparse_axes ? 0 : saturating_mul(array_elements(a), dtype_bytes(a->type));
}

void *buffer_alloc(int64_t bytes)
{
    if (bytes > INT64_MAX / 2)
        return NULL;
    bool large = bytes >= HUGE_PAGE_BYTES;
    int64_t alignment = large ? HUGE_PAGE_BYTES : BUFFER_ALIGNMENT;
    void *data = NULL;
    if (posix_memalign(&data, (size_t)alignment, (size_t)max64(bytes, 1)) != 0)
        return NULL;
    if (large)
        madvise(data, (size_t)bytes, MADV_HUGEPAGE); /* only advice, so a refusal does not matter */
    return data;
}

static void fill_chunk(dtype type, void *data, int64_t start, int64_t end, double number)
{
    if (number == 0 && !signbit(number))
        memset((char *)data + start * dtype_bytes(type), 0, (size_t)((end - start) * dtype_bytes(type)));
    else
        for (int64_t at = start; at < end; at++)
            buffer_set(type, data, at, number);
}

int buffer_parts(const array *a, int threads)
{
    return buffer_bytes(a) < SHARED_BYTES ? 1 : threads;
}

void buffer_fill(const array *a, void *data, double number, int threads)
{
    const int64_t elements = a->sparse_axes ? 0 : array_elements(a),
                  chunk = ceil_div(elements, buffer_parts(a, threads));
    if (a->sparse_axes) {
        sparse_clear(data);
    } else if (chunk < elements) {
#pragma omp parallel for schedule(static) num_threads(threads)
        for (int64_t start = 0; start < elements; start += chunk)
            fill_chunk(a->type, data, start, min64(start + chunk, elements), number);
    } else if (elements) {
        fill_chunk(a->type, data, 0, elements, number);
    }
}

void buffer_copy(const array *a, void *to, const void *from, int threads)
{
    const int64_t bytes = buffer_bytes(a), chunk = ceil_div(bytes, buffer_parts(a, threads));
    if (a->sparse_axes) {
        sparse_assign(to, from);
    } else if (chunk < bytes) {
#pragma omp parallel for schedule(static) num_threads(threads)
        for (int64_t start = 0; start < bytes; start += chunk)
            memcpy((char *)to + start, (const char *)from + start, (size_t)min64(chunk, bytes - start));
    } else if (bytes) {
        memcpy(to, from, (size_t)bytes);
    }
}

void buffer_element(dtype type, double number, unsigned char bytes[sizeof(double)])
{
    _Alignas(double) unsigned char element[sizeof(double)] = {0};
    dtype_set(type, element, 0, number);
    memcpy(bytes, element, sizeof element);
}

/* 0 times a number is NaN unless the number is finite. */
bool buffer_is_finite(dtype type, const void *data, int64_t count)
{
    if (type == DTYPE_F32) { /* a model's weights, for which a loop that asks for the type is not vectorised */
        float zero = 0;
#pragma omp simd reduction(+ : zero)
        for (int64_t at = 0; at < count; at++)
            zero += 0 * ((const float *)data)[at];
        return zero == 0;
    }

    double zero = 0;
#pragma omp simd reduction(+ : zero)
    for (int64_t at = 0; at < count; at++)
        zero += 0 * buffer_get(type, data, at);
    return zero == 0;
}

uint64_t buffer_random_stream(const array *a, uint64_t seed)
{
    for (const char *letter = a->name; *letter; letter++)
        seed = random_bits(&seed) + (unsigned char)*letter;
    return random_bits(&seed);
}

/* The leading columns of the fourth discrete cosine transform, with a random sign for each row. */
double buffer_random_orthonormal(const array *a, uint32_t summed_axes, uint64_t stream, int64_t at)
{
    int64_t place[2] = {0, 0}, extent[2] = {1, 1}; /* of the vector, and within it */
    for (int axis = a->rank - 1; axis >= 0; at /= a->shape[axis--]) {
        const uint32_t side = summed_axes >> axis & 1;
        place[side] += extent[side] * (at % a->shape[axis]);
        extent[side] *= a->shape[axis];
    }

    const int64_t period = 8 * extent[1], turn = (2 * place[0] + 1) * (2 * place[1] + 1) % period;
    const double entry = sqrt(2 / (double)extent[1]) * cos(2 * M_PI * (double)turn / (double)period);
    return buffer_random(stream, place[1]) > 0.5 ? entry : -entry;
}

bool buffer_check_parts(const array *of, bool file_has_pairs, const char *path, hbltile_diag *diag)
{
    return of->has_pairs || !file_has_pairs ||
           DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s holds complex numbers, but '%s' is %s; declare it %s", path,
                     of->name, dtype_name(of->type), dtype_name(dtype_complex(of->type)));
}

void buffer_add_parts(dtype type, void *data, int64_t count)
{
    while (count-- > 0) {
        buffer_set(type, data, 2 * count, buffer_get(type, data, count));
        buffer_set(type, data, 2 * count + 1, 0);
    }
}
