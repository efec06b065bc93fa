/* Between dense buffers and those whose axes are any number of bytes apart. */
#ifndef EXEC_STRIDED_H
#define EXEC_STRIDED_H

#include "loopnest/nest.h"

/* Whether these are the strides of a dense row-major buffer, as far as they matter. NULL is. */
bool strided_is_dense(const array *stored, const int64_t *strides);
/* Whether no two elements can share a byte: each axis, taken by increasing stride, must clear those before it. */
bool strided_is_distinct(const array *stored, const int64_t *strides);
void strided_gather(const array *of, void *dense, const void *first, const int64_t *strides, int threads);
void strided_scatter(const array *of, void *first, const int64_t *strides, const void *dense, int threads);

#endif
