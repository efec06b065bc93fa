/* NumPy's .npy files. Every message names the file. */
#ifndef IO_NPY_H
#define IO_NPY_H

#include "base/diag.h"
#include "base/dtype.h"

#include <stdint.h>
#include <stdio.h>

enum { NPY_FIRST_BYTE = 0x93 };
enum { NPY_MAX_RANK = 32, NPY_NATIVE_ORDER = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>' };

typedef struct {
    int rank;
    int64_t shape[NPY_MAX_RANK], elements;
    dtype type; /* f32 for float16 and float32, else f64 */
    /* Its numbers are complex. It then reads as a file of their parts, with a last axis of length 2 that is counted in
     * the rank and the elements. */
    bool has_pairs;
    /* The rest is the reader's. */
    const char *path;
    FILE *stream;
    int64_t header_bytes;
    void *held; /* NULL, or the elements of a pipe or a text, which `stream` then reads */
    char kind;  /* 'f', 'i', 'u' or 'b' */
    int item_bytes;
    bool swapped, fortran_order;
} npy_file;

/* Reads the header only, and refuses a regular file that is too short for it. The path may be a pipe, and must outlive
 * the reader. On failure there is nothing to close. */
bool npy_open(npy_file *file, const char *path, hbltile_diag *diag);
/* The same on a stream, which it takes over. Its size is -1 if that is not known. */
bool npy_start(npy_file *file, FILE *stream, int64_t size, const char *path, hbltile_diag *diag);
/* Reads the elements, once, into row-major order. Refuses what npy_decode does, and for an integer type whatever it
 * does not hold. */
bool npy_read(npy_file *file, dtype type, void *data, hbltile_diag *diag);
/* What a file of integers or booleans holds. */
typedef struct {
    dtype type;     /* the narrowest that holds its own; i64 for uint64 */
    double largest; /* magnitude; for types of up to 16 bits, that of the type */
    bool fits_f32;  /* each element exactly */
} npy_integers;

/* They can still be read afterwards. */
bool npy_survey_integers(npy_file *file, npy_integers *found, hbltile_diag *diag);
/* The number that one of the file's elements holds. Gives NULL, or why the type cannot take it: an integer would be
 * rounded, or a real would overflow. */
const char *npy_decode(const npy_file *file, const unsigned char *bytes, dtype type, double *number);
/* NumPy's letter for the type. */
static inline char npy_kind_of(dtype type)
{
    return (char)(type == DTYPE_BOOL ? 'b' : dtype_is_integer(type) ? 'i' : dtype_is_complex(type) ? 'c' : 'f');
}

/* From the header's 'descr', which is not empty. */
bool npy_set_type(npy_file *file, const char *spelling, hbltile_diag *diag);
/* Once the type and the shape are set: adds the axis of the parts, if the numbers are complex. */
bool npy_add_parts(npy_file *file, hbltile_diag *diag);
/* The axis that is the k-th slowest in the file. */
int npy_axis_in_order(const npy_file *file, int k);
/* Closing a zeroed or closed reader does nothing. */
void npy_close(npy_file *file);

/* Writes row-major data; bf16, which NumPy lacks, as float32. A failure stays in the stream's error flag, which
 * output_finish reports. */
void npy_write(FILE *stream, dtype type, int rank, const int64_t *shape, const void *data);
void npy_write_header(FILE *stream, dtype type, int rank, const int64_t *shape);

#endif
