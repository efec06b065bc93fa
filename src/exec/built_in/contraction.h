/* A contraction of any number of strided arrays, real or complex, as built-in products of two. */
#ifndef EXEC_BUILT_IN_CONTRACTION_H
#define EXEC_BUILT_IN_CONTRACTION_H

#include "exec/built_in/built_in.h"

typedef struct {
    int index;
    int64_t stride; /* in real numbers, and not 0 */
} tensor_axis;

/* It has an axis for each index that changes it. */
typedef struct {
    array_place place;
    int rank;
    tensor_axis *axes;
} strided_tensor;

/* A complex tensor has the index `index_count`, of extent 2, which leads from real parts to imaginary ones. */
typedef struct {
    dtype type;
    int index_count;
    const int64_t *extents;
    int operand_count;
    const strided_tensor *tensors; /* the operands, and then the result */
} strided_contraction;

/* Adds its calls to the plan. False if a step has too many points or loops. */
bool contraction_plan(arena *a, arena *scratch, const strided_contraction *c, built_in_plan *plan);

#endif
