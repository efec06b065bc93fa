#include "base/dtype.h"
#include "base/half.h"
#include "base/integer.h"

#include <string.h>

static const struct {
    const char *name;
    int bytes;
} types[DTYPE_COUNT] = {{"f64", 8}, {"f32", 4}, {"f16", 2},  {"bf16", 2},  {"i32", 4}, {"i16", 2},
                        {"i8", 1},  {"i64", 8}, {"bool", 1}, {"c128", 16}, {"c64", 8}};

int dtype_bytes(dtype type)
{
    return types[type].bytes;
}

const char *dtype_name(dtype type)
{
    return types[type].name;
}

bool dtype_from_name(const char *name, dtype *type)
{
    for (dtype candidate = 0; candidate < DTYPE_COUNT; candidate++)
        if (strcmp(name, types[candidate].name) == 0) {
            *type = candidate;
            return true;
        }
    return false;
}

int64_t dtype_most(dtype type)
{
    return type == DTYPE_BOOL ? 1 : INT64_MAX >> (64 - 8 * dtype_bytes(type));
}

int64_t dtype_least(dtype type)
{
    return type == DTYPE_BOOL ? 0 : -dtype_most(type) - 1;
}

int64_t dtype_get_integer(dtype type, const void *data, int64_t at)
{
    switch (type) {
    case DTYPE_I64:
        return ((const int64_t *)data)[at];
    case DTYPE_I32:
        return ((const int32_t *)data)[at];
    case DTYPE_I16:
        return ((const int16_t *)data)[at];
    default:
        return ((const int8_t *)data)[at];
    }
}

void dtype_set_integer(dtype type, void *data, int64_t at, int64_t integer)
{
    if (type == DTYPE_I64)
        ((int64_t *)data)[at] = integer;
    else if (type == DTYPE_I32)
        ((int32_t *)data)[at] = (int32_t)integer;
    else if (type == DTYPE_I16)
        ((int16_t *)data)[at] = (int16_t)integer;
    else
        ((int8_t *)data)[at] = (int8_t)(type == DTYPE_BOOL ? integer != 0 : integer);
}

double dtype_get(dtype type, const void *data, int64_t at)
{
    if (dtype_is_integer(type))
        return (double)dtype_get_integer(type, data, at);
    if (dtype_is_plain(type))
        return type == DTYPE_F32 ? ((const float *)data)[at] : ((const double *)data)[at];
    return (type == DTYPE_F16 ? hbl_from_f16 : hbl_from_bf16)(((const uint16_t *)data)[at]);
}

int64_t dtype_saturated(double number)
{
    return number >= 0x1p63 ? INT64_MAX : number > -0x1p63 ? (int64_t)number : INT64_MIN;
}

void dtype_set(dtype type, void *data, int64_t at, double number)
{
    if (type == DTYPE_BOOL)
        dtype_set_integer(type, data, at, number != 0);
    else if (dtype_is_integer(type))
        dtype_set_integer(type, data, at, max64(dtype_least(type), min64(dtype_saturated(number), dtype_most(type))));
    else if (type == DTYPE_F64)
        ((double *)data)[at] = number;
    else if (type == DTYPE_F32)
        ((float *)data)[at] = (float)number;
    else
        ((uint16_t *)data)[at] = (type == DTYPE_F16 ? hbl_to_f16 : hbl_to_bf16)(hbl_float_for_half(number));
}

double dtype_stored(dtype type, double number)
{
    union {
        double f64;
        float f32;
        int64_t i64;
        int32_t i32;
        int16_t i16;
    } element;
    dtype_set(type, &element, 0, number);
    return dtype_get(type, &element, 0);
}

bool dtype_is_complex(dtype type)
{
    return type == DTYPE_C128 || type == DTYPE_C64;
}

dtype dtype_real(dtype type)
{
    return type == DTYPE_C128 ? DTYPE_F64 : type == DTYPE_C64 ? DTYPE_F32 : type;
}

dtype dtype_complex(dtype type)
{
    return dtype_real(type) == DTYPE_F32 || dtype_is_half(type) ? DTYPE_C64 : DTYPE_C128;
}
