#include "base/dtype.h"

#include <string.h>

static const struct {
    const char *name;
    int bytes;
} types[DTYPE_COUNT] = {{"f64", 8}, {"f32", 4}, {"f16", 2}, {"bf16", 2}, {"i32", 4}, {"i16", 2}, {"i8", 1}};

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
