/* The operands of inverse, solve, eigh, svd and qr. Each matrix of a batch is gathered into column-major doubles for
 * LAPACK. The library compiles this text and that of runtime_matrix_*.h, and `emit` copies them into its files. */
#ifndef HBL_RUNTIME_MATRIX_H
#define HBL_RUNTIME_MATRIX_H

#include <float.h>
#include <lapacke.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#ifdef _OPENMP
#include <omp.h>
#define HBL_MATRIX_PRAGMA(words) _Pragma(#words)
#define HBL_SIMD_WITH(clauses) HBL_MATRIX_PRAGMA(omp simd clauses)
#else
#define HBL_SIMD_WITH(clauses)
#endif
#define HBL_SIMD HBL_SIMD_WITH()
#undef I /* of complex.h */

#define HBL_ROUTINES(X)                                                                                                \
    X(dgetrf)                                                                                                          \
    X(dgecon)                                                                                                          \
    X(dgetrs)                                                                                                          \
    X(dsyevd)                                                                                                          \
    X(dgesdd)                                                                                                          \
    X(dgesvd) X(dgeqrf) X(dorgqr) X(zgetrf) X(zgecon) X(zgetrs) X(zheevd) X(zgesdd) X(zgesvd) X(zgeqrf) X(zungqr)
#define HBL_ROUTINE_FIELD(name) __typeof__(LAPACKE_##name##_work) *(name);
struct hbl_lapack {
    HBL_ROUTINES(HBL_ROUTINE_FIELD)
};

enum hbl_function { HBL_INVERSE, HBL_SOLVE, HBL_EIGH, HBL_SVD, HBL_QR, HBL_FACTOR };
enum hbl_outcome { HBL_DONE, HBL_NO_MEMORY, HBL_SINGULAR, HBL_NO_CONVERGENCE };
enum {
    HBL_MAX_OPERANDS = 4,
    HBL_ROWS_AT_ONCE = 512, /* of a transposition, whose lines then stay in a cache */
    HBL_COLUMNS_AT_ONCE = 32,
    HBL_SMALL = 32,         /* up to this order, a call of LAPACK costs more than the elimination */
    HBL_THREADED = 192,     /* below this order, its threads cost more than they gain */
    HBL_SHARED_WORK = 20000 /* multiply-adds that are worth sharing a batch out for */
};
/* In a matrix whose rows and columns reach 1, a smaller pivot calls for an estimate of the condition. */
#define HBL_DOUBTFUL_PIVOT 1e-3

/* A batch of matrices. Each list is a count, then the extent and the stride of so many axes, the outermost first. */
struct hbl_operand {
    int narrow; /* floats, not doubles */
    const int64_t *batch, *down, *across;
};

struct hbl_call {
    enum hbl_function function;
    int64_t batch, rows, columns, extra;
    int results, count;
    int factored,
        transposed; /* the array after the operands is the result of an HBL_FACTOR, of this matrix or its transpose */
    int is_complex; /* of eigh, svd and qr: see hbl_has_blocks */
    struct hbl_operand operands[HBL_MAX_OPERANDS]; /* the results, then the arguments */
};

/* One thread's view of one matrix. */
struct hbl_task {
    const struct hbl_call *call;
    const struct hbl_lapack *lapack;
    void *const *arrays;
    int64_t *down[HBL_MAX_OPERANDS], *across[HBL_MAX_OPERANDS],
        start[HBL_MAX_OPERANDS]; /* offsets of each operand's rows and columns, and of the matrix */
    double *matrix, *left, *right, *values, *work;
    lapack_int *integers, *pivots, work_count;
};

static inline int64_t hbl_axes_extent(const int64_t *axes)
{
    int64_t extent = 1;
    for (int64_t k = 0; k < axes[0]; k++)
        extent *= axes[1 + 2 * k];
    return extent;
}

static inline int64_t hbl_axes_offset(const int64_t *axes, int64_t index)
{
    int64_t offset = 0;
    for (int64_t k = axes[0] - 1; k > 0; k--) {
        offset += index % axes[1 + 2 * k] * axes[2 + 2 * k];
        index /= axes[1 + 2 * k];
    }
    return axes[0] ? offset + index * axes[2] : 0;
}

static inline int64_t *hbl_list_offsets(const int64_t *axes, int64_t *list)
{
    const int64_t extent = hbl_axes_extent(axes);
    for (int64_t k = 0; k < extent; k++)
        *list++ = hbl_axes_offset(axes, k);
    return list;
}

/* Rows from `first` to before `end`, of four columns from `j` on; the last column stands in for any past it. Only the
 * exponent of an infinity or a NaN carries into the highest bit of what this gives. */
static inline __attribute__((always_inline)) uint64_t hbl_gather_four(const struct hbl_task *t, int o, int narrow,
                                                                      const int64_t shape[2], int64_t first,
                                                                      int64_t end, int64_t j, double *to)
{
    const uint64_t unit = UINT64_C(1) << (DBL_MANT_DIG - 1);
    const int64_t *down = t->down[o];
    const void *from = t->arrays[o];
    int64_t tops[4];
    double *columns[4];
    for (int k = 0; k < 4; k++) {
        const int64_t own = j + k < shape[1] ? j + k : shape[1] - 1;
        tops[k] = t->start[o] + t->across[o][own];
        columns[k] = to + own * shape[0];
    }

    uint64_t carries = 0;
    for (int64_t i = first; i < end; i++) {
        const int64_t row = down[i];
#pragma GCC unroll 4
        for (int k = 0; k < 4; k++) {
            const double number = narrow ? ((const float *)from)[tops[k] + row] : ((const double *)from)[tops[k] + row];
            uint64_t bits;
            memcpy(&bits, &number, sizeof bits);
            carries |= (bits & 0x7ff * unit) + unit;
            columns[k][i] = number;
        }
    }
    return carries;
}

/* Returns whether all of it is finite. */
static inline int hbl_gather(const struct hbl_task *t, int o, int64_t rows, int64_t columns, double *to)
{
    const int64_t shape[2] = {rows, columns};
    uint64_t carries = 0;
    for (int64_t first = 0; first < rows; first += HBL_ROWS_AT_ONCE) {
        const int64_t end = first + HBL_ROWS_AT_ONCE < rows ? first + HBL_ROWS_AT_ONCE : rows;
        for (int64_t j = 0; j < columns; j += 4)
            carries |= t->call->operands[o].narrow ? hbl_gather_four(t, o, 1, shape, first, end, j, to)
                                                   : hbl_gather_four(t, o, 0, shape, first, end, j, to);
    }
    return !(carries >> 63);
}

static inline void hbl_scatter(const struct hbl_task *t, int o, const double *from, int64_t down, int64_t across)
{
    const struct hbl_operand *operand = &t->call->operands[o];
    const int64_t rows = hbl_axes_extent(operand->down), columns = hbl_axes_extent(operand->across);
    const int64_t *offsets = t->across[o], at_once = across > 1 ? HBL_COLUMNS_AT_ONCE : columns;
    float *floats = t->arrays[o];
    double *doubles = t->arrays[o];
    for (int64_t first = 0; first < columns; first += at_once) {
        const int64_t end = first + at_once < columns ? first + at_once : columns;
        for (int64_t i = 0; i < rows; i++) {
            const int64_t row = t->start[o] + t->down[o][i];
            if (operand->narrow)
                for (int64_t j = first; j < end; j++)
                    floats[row + offsets[j]] = (float)from[i * down + j * across];
            else
                for (int64_t j = first; j < end; j++)
                    doubles[row + offsets[j]] = from[i * down + j * across];
        }
    }
}

static inline int hbl_reserve(struct hbl_task *t, double count)
{
    if (count > t->work_count) {
        free(t->work);
        t->work = count < INT32_MAX ? malloc((size_t)count * sizeof *t->work) : NULL;
        t->work_count = t->work ? (lapack_int)count : 0;
    }
    return t->work != NULL;
}

/* A complex matrix comes as the real one with a block [x -y; y x] for each x + iy. Its even columns are then the
 * complex matrix as LAPACK stores it, with the real one's rows as the leading dimension, and each odd column is i times
 * the one before. A solve looks for this form, which halves its work. */
#define HBL_COMPLEX(numbers) ((lapack_complex_double *)(numbers))

static inline int hbl_has_blocks(const double *a, int64_t n)
{
    double apart = (double)(n % 2);
    for (const double *even = a; apart == 0 && even < a + n * n; even += 2 * n) {
        HBL_SIMD_WITH(reduction(+ : apart))
        for (int64_t i = 0; i < n; i += 2)
            apart += fabs(even[n + i] + even[i + 1]) + fabs(even[n + i + 1] - even[i]);
    }
    return apart == 0;
}

/* Sets each odd column to `sign` times i times the one before. */
static inline void hbl_fill_blocks(double *a, int64_t rows, int64_t columns, double sign)
{
    for (double *even = a; even < a + rows * columns; even += 2 * rows)
        for (int64_t i = 0; i < rows; i += 2) {
            even[rows + i] = -sign * even[i + 1];
            even[rows + i + 1] = sign * even[i];
        }
}

static inline void hbl_repeat_values(double *values, int64_t count)
{
    while (--count > 0)
        values[count] = values[count / 2];
}

#endif
