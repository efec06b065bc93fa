/* The elements of a .npy file, converted in chunks so that no second copy of the array is needed. */
#include "io/npy.h"

#include "base/integer.h"

#include <errno.h>
#include <math.h>
#include <string.h>

enum { CHUNK_ITEMS = 4096, MAX_ITEM_BYTES = 8 };

static double from_half(uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double magnitude = exponent == 0    ? ldexp(fraction, -24)
                       : exponent != 31 ? ldexp(1024 + fraction, exponent - 25)
                       : fraction       ? NAN
                                        : HUGE_VAL;
    return bits >> 15 ? -magnitude : magnitude;
}

double npy_decode(const npy_file *file, const unsigned char *bytes)
{
    union {
        unsigned char bytes[MAX_ITEM_BYTES];
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        uint64_t u64;
        int8_t i8;
        int16_t i16;
        int32_t i32;
        int64_t i64;
        float f32;
        double f64;
    } item = {0};
    int size = file->item_bytes;
    if (size == 8 && !file->swapped) /* the common sizes in one store, which the load below need not wait for */
        memcpy(item.bytes, bytes, 8);
    else if (size == 4 && !file->swapped)
        memcpy(item.bytes, bytes, 4);
    else
        for (int b = 0; b < size; b++)
            item.bytes[b] = bytes[file->swapped ? size - 1 - b : b];
    switch (file->kind) {
    case 'f':
        return size == 8 ? item.f64 : size == 4 ? item.f32 : from_half(item.u16);
    case 'i':
        return (double)(size == 8 ? item.i64 : size == 4 ? item.i32 : size == 2 ? item.i16 : item.i8);
    case 'u':
        return (double)(size == 8 ? item.u64 : size == 4 ? item.u32 : size == 2 ? item.u16 : item.u8);
    default:
        return item.u8 != 0;
    }
}

/* The row-major position of each element in turn, in the file's order. */
typedef struct {
    int64_t position, index[NPY_MAX_RANK], stride[NPY_MAX_RANK];
} cursor;

static void advance(cursor *c, const npy_file *file)
{
    if (!file->fortran_order) {
        c->position++;
        return;
    }
    for (int axis = 0; axis < file->rank; axis++) {
        c->position += c->stride[axis];
        if (++c->index[axis] < file->shape[axis])
            return;
        c->position -= c->stride[axis] * file->shape[axis];
        c->index[axis] = 0;
    }
}

static bool read_items(npy_file *file, void *items, int64_t count, hbltile_diag *diag)
{
    if (fread(items, (size_t)file->item_bytes, (size_t)count, file->stream) == (size_t)count)
        return true;
    if (ferror(file->stream))
        return DIAG_FAIL(diag, HBLTILE_SYSTEM, NOWHERE, "cannot read %s: %s", file->path, strerror(errno));
    return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s is truncated: it ends before its last element", file->path);
}

bool npy_read(npy_file *file, dtype type, void *data, hbltile_diag *diag)
{
    if (file->elements == 0)
        return true;
    if (file->kind == 'f' && file->item_bytes == dtype_bytes(type) && !file->swapped && !file->fortran_order)
        return read_items(file, data, file->elements, diag);
    cursor c = {0};
    for (int64_t axis = file->rank - 1, stride = 1; axis >= 0; stride *= file->shape[axis--])
        c.stride[axis] = stride;
    unsigned char chunk[CHUNK_ITEMS * MAX_ITEM_BYTES];
    for (int64_t done = 0; done < file->elements; done += CHUNK_ITEMS) {
        int64_t count = min64(CHUNK_ITEMS, file->elements - done);
        if (!read_items(file, chunk, count, diag))
            return false;
        for (int64_t i = 0; i < count; i++, advance(&c, file)) {
            double number = npy_decode(file, chunk + i * file->item_bytes);
            if (type == DTYPE_F32)
                ((float *)data)[c.position] = (float)number;
            else
                ((double *)data)[c.position] = number;
        }
    }
    return true;
}
