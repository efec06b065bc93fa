/* The elements of a .npy file, converted in chunks so that no second copy of the array is needed. */
#include "io/npy.h"

#include "base/half.h"
#include "base/integer.h"
#include "io/input.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_ITEMS = 4096, MAX_ITEM_BYTES = 8 };

/* A float holds an integer whose odd part fits its significand. */
static inline const char *integer_loss(uint64_t magnitude, dtype type)
{
    enum { F16_DIGITS = 11, BF16_DIGITS = 8 };
    const int digits = type == DTYPE_F64   ? DBL_MANT_DIG
                       : type == DTYPE_F32 ? FLT_MANT_DIG
                       : type == DTYPE_F16 ? F16_DIGITS
                                           : BF16_DIGITS;
    if (type == DTYPE_F16 && magnitude >> 16)
        return "it has a number that is too large for f16";
    if (!(magnitude >> digits) || !(magnitude >> __builtin_ctzll(magnitude) >> digits))
        return NULL;
    if (!dtype_is_plain(type))
        return "it has an integer that so narrow a type cannot hold; save it as floats to have it rounded";
    if (type == DTYPE_F32)
        return "it has an integer that f32 cannot hold; use f64, or save it as floats to have it rounded";
    return "it has an integer that f64 cannot hold; subtract an offset, or save it as floats to have it rounded";
}

/* One element of a file, as whichever of the two holds it exactly. */
typedef struct {
    bool is_real, is_negative;
    uint64_t magnitude;
    double real;
} element;

static inline element decode(const npy_file *file, const unsigned char *bytes)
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

    if (file->kind == 'f')
        return (element){.is_real = true, .real = size == 8 ? item.f64 : size == 4 ? item.f32 : hbl_from_f16(item.u16)};
    if (file->kind == 'i') {
        const int64_t whole = size == 8 ? item.i64 : size == 4 ? item.i32 : size == 2 ? item.i16 : item.i8;
        return (element){false, whole < 0, whole < 0 ? -(uint64_t)whole : (uint64_t)whole, (double)whole};
    }
    uint64_t whole = size == 8 ? item.u64 : size == 4 ? item.u32 : size == 2 ? item.u16 : item.u8;
    whole = file->kind == 'b' ? whole != 0 : whole;
    return (element){.magnitude = whole, .real = (double)whole};
}

const char *npy_decode(const npy_file *file, const unsigned char *bytes, dtype type, double *number)
{
    const element e = decode(file, bytes);
    *number = e.real;
    if (!e.is_real)
        return integer_loss(e.magnitude, type);
    const double stored = type == DTYPE_F64 ? e.real : type == DTYPE_F32 ? (float)e.real : dtype_stored(type, e.real);
    if (!isinf(stored) || !isfinite(e.real))
        return NULL;
    return type == DTYPE_F32 ? "it has a number that is too large for f32; use f64"
                             : "it has a number that is too large for so narrow a type";
}

static bool store_integer(const npy_file *file, const unsigned char *bytes, dtype type, void *data, int64_t at,
                          hbltile_diag *diag)
{
    const element e = decode(file, bytes);
    const int64_t whole = e.is_real ? dtype_saturated(e.real) : (int64_t)(e.is_negative ? -e.magnitude : e.magnitude);
    const bool is_exact = e.is_real ? e.real < 0x1p63 && (double)whole == e.real : (whole < 0) == e.is_negative;
    dtype_set_integer(type, data, at, whole);
    return (is_exact && whole >= dtype_least(type) && whole <= dtype_most(type)) ||
           DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "cannot read %s as %s: its element %" PRId64 " is %.17g",
                     file->path, dtype_name(type), at, e.real);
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
    for (int k = file->rank - 1; k >= 0; k--) {
        const int axis = npy_axis_in_order(file, k);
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
    const bool is_alike = file->kind == npy_kind_of(type) && file->item_bytes == dtype_bytes(type);
    if (is_alike && type != DTYPE_BF16 && type != DTYPE_BOOL && !file->swapped && !file->fortran_order)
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
            if (dtype_is_integer(type)) {
                if (!store_integer(file, chunk + i * file->item_bytes, type, data, c.position, diag))
                    return false;
                continue;
            }
            double number;
            const char *loss = npy_decode(file, chunk + i * file->item_bytes, type, &number);
            if (loss)
                return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "cannot read %s: %s", file->path, loss);
            dtype_set(type, data, c.position, number);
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

bool npy_survey_integers(npy_file *file, npy_integers *found, hbltile_diag *diag)
{
    const int bytes = file->item_bytes * (file->kind == 'u' ? 2 : 1);
    const dtype type = file->kind == 'b' ? DTYPE_BOOL
                       : bytes == 1      ? DTYPE_I8
                       : bytes == 2      ? DTYPE_I16
                       : bytes == 4      ? DTYPE_I32
                                         : DTYPE_I64;
    *found = (npy_integers){type, file->item_bytes <= 2 ? ldexp(1, 8 * file->item_bytes) : 1, true};
    if (file->item_bytes <= 2 || file->elements == 0)
        return true;
    if (ftello(file->stream) < 0 && !hold_elements(file, diag))
        return false;

    const off_t start = ftello(file->stream);
    unsigned char chunk[CHUNK_ITEMS * MAX_ITEM_BYTES];
    for (int64_t done = 0; done < file->elements; done += CHUNK_ITEMS) {
        const int64_t count = min64(CHUNK_ITEMS, file->elements - done);
        if (!read_items(file, chunk, count, diag))
            return false;
        for (int64_t i = 0; i < count; i++) {
            const element e = decode(file, chunk + i * file->item_bytes);
            const double size = e.magnitude >> DBL_MANT_DIG ? fabs(e.real) * (1 + DBL_EPSILON) : fabs(e.real);
            found->fits_f32 &= !integer_loss(e.magnitude, DTYPE_F32);
            found->largest = size > found->largest ? size : found->largest;
        }
    }
    return fseeko(file->stream, start, SEEK_SET) == 0 || input_failure(file->path, diag);
}
