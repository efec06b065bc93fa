/* NumPy's .npy files. Every message names the file. */
#ifndef IO_NPY_H
#define IO_NPY_H

#include "base/diag.h"
#include "base/dtype.h"

#include <stdint.h>
#include <stdio.h>

enum { NPY_MAX_RANK = 32 };

typedef struct {
    int rank;
    int64_t shape[NPY_MAX_RANK], elements;
    dtype type; /* the type that it counts as: f32 for float16 and float32, else f64 */
    /* The rest is the reader's. */
    const char *path;
    FILE *stream;
    char kind; /* 'f', 'i', 'u' or 'b' */
    int item_bytes;
    bool swapped, fortran_order;
} npy_file;

/* Reads the header only, and refuses a regular file that is too short for it. The path may be a pipe, and must outlive
 * the reader. On failure there is nothing to close. */
bool npy_open(npy_file *file, const char *path, hbltile_diag *diag);
/* Reads the elements, once, into row-major order. The type is f32 or f64. */
bool npy_read(npy_file *file, dtype type, void *data, hbltile_diag *diag);
/* The number that one of the file's elements holds. */
double npy_decode(const npy_file *file, const unsigned char *bytes);
/* Closing a zeroed or closed reader does nothing. */
void npy_close(npy_file *file);

/* Writes row-major f32 or f64 data. A failure stays in the stream's error flag, which output_finish reports. */
void npy_write(FILE *stream, dtype type, int rank, const int64_t *shape, const void *data);
void npy_write_header(FILE *stream, dtype type, int rank, const int64_t *shape);

#endif
