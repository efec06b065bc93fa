/* What a size-generic kernel learns only when it is called.
 *
 * Such a kernel is planned for a model: a nest of typical sizes, in gather form. Each call gives a box, which may be
 * larger than the model, and strides. A constant that changes with the sizes, in a subscript, a guard, a constraint or
 * an index, is a multiple of a parameter: a loop of extent 1 whose value is the box's origin. It is 0 in the model. */
#ifndef TILER_KERNEL_OPEN_SIZES_H
#define TILER_KERNEL_OPEN_SIZES_H

#include "loopnest/nest.h"

enum { FIXED_STRIDE = -1 };

typedef struct {
    const int *strides; /* for each axis, which of the call's strides it has; FIXED_STRIDE keeps the model's */
    int guard_count;
    const affine *guards; /* the element exists where each is at least 0; the model's shape does not count */
} open_reference;

typedef struct {
    loop_set loops; /* with any origin, and any extent from 1 up. The model's extent is at least 2 */
    loop_set parameters;
    int stride_count;
    const open_reference *references; /* one for each of the model's */
    bool is_like_model;               /* every call's box is of about the model's size, so one kernel serves */
} open_sizes;

#endif
