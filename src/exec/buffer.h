/* The memory that arrays live in. */
#ifndef EXEC_BUFFER_H
#define EXEC_BUFFER_H

#include "base/random.h"
#include "loopnest/nest.h"

enum { BUFFER_ALIGNMENT = 64 };

/* The array's size in bytes, or INT64_MAX if it is that or more. 0 for a sparse one: see sparse/data.h. */
int64_t buffer_bytes(const array *a);
/* Aligned, not cleared, and on huge pages if large. NULL only if there is no memory. Release it with free. */
void *buffer_alloc(int64_t bytes);

/* Threads fill or copy equal parts, as they mostly take in kernels, so that each part stays in one core's cache. This
 * is 1 if the array is not worth their start. */
int buffer_parts(const array *a, int threads);
/* To fill a sparse array is to empty it. */
void buffer_fill(const array *a, void *data, double number, int threads);
void buffer_copy(const array *a, void *to, const void *from, int threads);
/* The bytes of an element that holds the number. They need no alignment. */
void buffer_element(dtype type, double number, unsigned char bytes[sizeof(double)]);
bool buffer_is_finite(dtype type, const void *data, int64_t count);

/* The seeded numbers in (0, 1] that stand in for an array's elements: any one can be had without those before it. */
uint64_t buffer_random_stream(const array *a, uint64_t seed);
static inline double buffer_random(uint64_t stream, int64_t at)
{
    random_skip(&stream, (uint64_t)at);
    return 1 - random_unit(&stream);
}

/* Such an element of an array that must be orthonormal over these axes. */
double buffer_random_orthonormal(const array *a, uint32_t summed_axes, uint64_t stream, int64_t at);

static inline double buffer_get(dtype type, const void *data, int64_t at)
{
    if (!dtype_is_plain(type))
        return dtype_get(type, data, at);
    return type == DTYPE_F32 ? ((const float *)data)[at] : ((const double *)data)[at];
}

static inline void buffer_set(dtype type, void *data, int64_t at, double number)
{
    if (type == DTYPE_F32)
        ((float *)data)[at] = (float)number;
    else if (type == DTYPE_F64)
        ((double *)data)[at] = number;
    else
        dtype_set(type, data, at, number);
}

/* Refuses to read a file of complex numbers into a real array. */
bool buffer_check_parts(const array *of, bool file_has_pairs, const char *path, hbltile_diag *diag);
/* Makes the first `count` elements complex, in place. There is room for twice as many. */
void buffer_add_parts(dtype type, void *data, int64_t count);

#endif
