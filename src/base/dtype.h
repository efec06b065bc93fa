/* Storage types. Arithmetic is in f64, f32 or i64, to which the others are widened as they are loaded. */
#ifndef BASE_DTYPE_H
#define BASE_DTYPE_H

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    DTYPE_F64,
    DTYPE_F32,
    DTYPE_F16,
    DTYPE_BF16,
    DTYPE_I32,
    DTYPE_I16,
    DTYPE_I8,
    DTYPE_I64,
    DTYPE_BOOL,
    DTYPE_C128,
    DTYPE_C64,
    DTYPE_COUNT
} dtype;

int dtype_bytes(dtype type);
const char *dtype_name(dtype type);
bool dtype_from_name(const char *name, dtype *type);

/* Whether it is f64 or f32, which everything takes as it is. */
static inline bool dtype_is_plain(dtype type)
{
    return type == DTYPE_F64 || type == DTYPE_F32;
}

/* Booleans count as integers. */
static inline bool dtype_is_integer(dtype type)
{
    return type >= DTYPE_I32 && type <= DTYPE_BOOL;
}

static inline bool dtype_is_half(dtype type)
{
    return type == DTYPE_F16 || type == DTYPE_BF16;
}

/* The range of an integer type. */
int64_t dtype_least(dtype type);
int64_t dtype_most(dtype type);

/* Element `at`. A real that is stored in an integer type loses its fraction and saturates, and NaN gives the least. */
double dtype_get(dtype type, const void *data, int64_t at);
void dtype_set(dtype type, void *data, int64_t at, double number);
/* Of an integer type, exactly. An integer that does not fit wraps round. */
int64_t dtype_get_integer(dtype type, const void *data, int64_t at);
void dtype_set_integer(dtype type, void *data, int64_t at, int64_t integer);
/* What an element holds once the number is stored in it. */
double dtype_stored(dtype type, double number);
/* The same for i64, exactly. */
int64_t dtype_saturated(double number);

/* Complex numbers run as pairs of reals; see opt/complex/split.h. */
bool dtype_is_complex(dtype type);
/* The type of a complex one's parts; any other type itself. */
dtype dtype_real(dtype type);
/* c64 for it and for floats of up to 32 bits; else c128. */
dtype dtype_complex(dtype type);

#endif
