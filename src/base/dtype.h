/* Storage types. Kernels run on the first two; the others are for analysis. */
#ifndef BASE_DTYPE_H
#define BASE_DTYPE_H

#include <stdbool.h>

typedef enum { DTYPE_F64, DTYPE_F32, DTYPE_F16, DTYPE_BF16, DTYPE_I32, DTYPE_I16, DTYPE_I8, DTYPE_COUNT } dtype;

int dtype_bytes(dtype type);
const char *dtype_name(dtype type);
bool dtype_from_name(const char *name, dtype *type);

#endif
