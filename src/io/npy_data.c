/* The elements of a .npy file, converted in chunks so that no second copy of the array is needed. */
#include "io/npy.h"

#include "base/integer.h"
#include "io/input.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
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

/* A float holds an integer whose odd part fits its significand. */
static inline const char *integer_loss(uint64_t magnitude, dtype type)
{
    const int digits = type == DTYPE_F32 ? FLT_MANT_DIG : DBL_MANT_DIG;
    if (!(magnitude >> digits) || !(magnitude >> __builtin_ctzll(magnitude) >> digits))
        return NULL;
    if (type == DTYPE_F32)
        return "it has an integer that f32 cannot hold; use f64, or save it as floats to have it rounded";
    return "it has an integer that f64 cannot hold; subtract an offset, or save it as floats to have it rounded";
}

const char *npy_decode(const npy_file *file, const unsigned char *bytes, dtype type, double *number)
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

    if (file->kind == 'i') {
        const int64_t whole = size == 8 ? item.i64 : size == 4 ? item.i32 : size == 2 ? item.i16 : item.i8;
        *number = (double)whole;
        return integer_loss(whole < 0 ? -(uint64_t)whole : (uint64_t)whole, type);
    }
    if (file->kind == 'u') {
        const uint64_t whole = size == 8 ? item.u64 : size == 4 ? item.u32 : size == 2 ? item.u16 : item.u8;
        *number = (double)whole;
        return integer_loss(whole, type);
    }
    if (file->kind == 'b') {
        *number = item.u8 != 0;
        return NULL;
    }
    *number = size == 8 ? item.f64 : size == 4 ? item.f32 : from_half(item.u16);
    const bool overflows = type == DTYPE_F32 && isinf((float)*number) && isfinite(*number);
    return overflows ? "it has a number that is too large for f32; use f64" : NULL;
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
        return input_failure(file->path, diag);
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
            double number;
            const char *loss = npy_decode(file, chunk + i * file->item_bytes, type, &number);
            if (loss)
                return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "cannot read %s: %s", file->path, loss);
            if (type == DTYPE_F32)
                ((float *)data)[c.position] = (float)number;
            else
                ((double *)data)[c.position] = number;
        }
    }
    return true;
}

/* Moves the elements of a pipe to memory, where they can be read twice. */
static bool hold_elements(npy_file *file, hbltile_diag *diag)
{
    const size_t bytes = (size_t)file->elements * (size_t)file->item_bytes;
    file->held = malloc(bytes);
    if (file->held && !read_items(file, file->held, file->elements, diag))
        return false;
    FILE *memory = file->held ? fmemopen(file->held, bytes, "rb") : NULL;
    if (!memory)
        return DIAG_FAIL(diag, HBLTILE_NO_MEMORY, NOWHERE, "no memory for the elements of %s", file->path);
    fclose(file->stream);
    file->stream = memory;
    return true;
}

bool npy_fits_f32(npy_file *file, bool *fits, hbltile_diag *diag)
{
    *fits = file->kind != 'f' || file->type == DTYPE_F32;
    if (file->kind == 'f' || file->item_bytes <= 2 || file->elements == 0)
        return true;
    if (ftello(file->stream) < 0 && !hold_elements(file, diag))
        return false;

    const off_t start = ftello(file->stream);
    unsigned char chunk[CHUNK_ITEMS * MAX_ITEM_BYTES];
    for (int64_t done = 0; *fits && done < file->elements; done += CHUNK_ITEMS) {
        const int64_t count = min64(CHUNK_ITEMS, file->elements - done);
        if (!read_items(file, chunk, count, diag))
            return false;
        double number;
        for (int64_t i = 0; i < count; i++)
            *fits &= !npy_decode(file, chunk + i * file->item_bytes, DTYPE_F32, &number);
    }
    return fseeko(file->stream, start, SEEK_SET) == 0 || input_failure(file->path, diag);
}
