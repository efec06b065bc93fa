/* inverse, solve, eigh, svd and qr. Each matrix of a batch is gathered into column-major doubles for LAPACK.
 * The library compiles this text, and `emit` copies it into its files. */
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

/* The power of two that brings a magnitude into [1, 2), so that scaling by it is exact. */
static inline double hbl_scale_of(double size)
{
    uint64_t bits;
    memcpy(&bits, &size, sizeof bits);
    bits &= UINT64_C(0x7ff) << (DBL_MANT_DIG - 1);
    memcpy(&size, &bits, sizeof bits);
    return bits ? 1 / size : 1 / DBL_MIN;
}

/* Scales the rows, then the columns, so that the largest entry of each is about 1. Returns the 1-norm after that. Of
 * a complex matrix, only the even columns are kept up. */
static inline double hbl_equilibrate(double *a, int64_t n, int is_complex, double *of_rows, double *of_columns)
{
    memset(of_rows, 0, (size_t)n * sizeof *of_rows);
    for (const double *column = a; column < a + n * n; column += n << is_complex) {
        HBL_SIMD
        for (int64_t i = 0; i < n; i++)
            of_rows[i] = fabs(column[i]) > of_rows[i] ? fabs(column[i]) : of_rows[i];
    }
    for (int64_t i = 0; i < n; i += 1 + is_complex) {
        of_rows[i] = hbl_scale_of(of_rows[i] > of_rows[i + is_complex] ? of_rows[i] : of_rows[i + is_complex]);
        of_rows[i + is_complex] = of_rows[i];
    }

    double norm = 0;
    for (double *column = a; column < a + n * n; column += n << is_complex, of_columns += 1 + is_complex) {
        double largest = 0, sum = 0;
        HBL_SIMD_WITH(reduction(max : largest) reduction(+ : sum))
        for (int64_t i = 0; i < n; i++) {
            column[i] *= of_rows[i];
            largest = fabs(column[i]) > largest ? fabs(column[i]) : largest;
            sum += fabs(column[i]);
        }
        const double scale = of_columns[0] = hbl_scale_of(largest);
        of_columns[is_complex] = scale;
        for (int64_t i = 0; scale != 1 && i < n; i++)
            column[i] *= scale;
        norm = sum * scale > norm ? sum * scale : norm;
    }
    return norm;
}

/* Gaussian elimination with partial pivoting, in the format of dgetrf. Returns whether it met a pivot of 0. */
static inline int hbl_factor_small(double *a, int64_t n, lapack_int *pivots)
{
    for (int64_t k = 0; k < n; k++) {
        double *column = a + k * n;
        int64_t p = k;
        for (int64_t i = k + 1; i < n; i++)
            p = fabs(column[i]) > fabs(column[p]) ? i : p;
        if (fabs(column[p]) < DBL_MIN)
            return 1;
        pivots[k] = (lapack_int)p + 1;
        for (double *other = a; p != k && other < a + n * n; other += n) {
            const double top = other[p];
            other[p] = other[k];
            other[k] = top;
        }
        const double reciprocal = 1 / column[k];
        for (int64_t i = k + 1; i < n; i++)
            column[i] *= reciprocal;
        for (double *other = column + n; other < a + n * n; other += n) {
            const double top = other[k];
            HBL_SIMD
            for (int64_t i = k + 1; i < n; i++)
                other[i] -= column[i] * top;
        }
    }
    return 0;
}

static inline void hbl_exchange(double *x, int64_t i, int64_t j)
{
    const double was = x[i];
    x[i] = x[j];
    x[j] = was;
}

static inline void hbl_substitute(const double *a, int64_t n, const lapack_int *pivots, double *x)
{
    for (int64_t k = 0; k < n; k++)
        hbl_exchange(x, k, pivots[k] - 1);
    for (int64_t k = 0; k < n; k++)
        for (int64_t i = k + 1; i < n; i++)
            x[i] -= a[k * n + i] * x[k];
    for (int64_t k = n - 1; k >= 0; k--) {
        x[k] *= 1 / a[k * n + k]; /* the division then waits for nothing */
        for (int64_t i = 0; i < k; i++)
            x[i] -= a[k * n + i] * x[k];
    }
}

static inline void hbl_substitute_transposed(const double *a, int64_t n, const lapack_int *pivots, double *x)
{
    for (int64_t k = 0; k < n; k++) {
        x[k] *= 1 / a[k * n + k];
        for (int64_t i = k + 1; i < n; i++)
            x[i] -= a[i * n + k] * x[k];
    }
    for (int64_t k = n - 1; k >= 0; k--)
        for (int64_t i = 0; i < k; i++)
            x[i] -= a[i * n + k] * x[k];
    for (int64_t k = n - 1; k >= 0; k--)
        hbl_exchange(x, k, pivots[k] - 1);
}

/* Singular means that the condition number, once rows and columns are scaled, is past 2^53. The entries are exact in
 * either type, and the work is in double, so f32 has no limit of its own. */
static inline enum hbl_outcome hbl_factor(struct hbl_task *t)
{
    const int64_t order = t->call->rows;
    const lapack_int n = (lapack_int)order;
    const int is_complex = n > HBL_SMALL && hbl_has_blocks(t->matrix, order);
    const double norm = hbl_equilibrate(t->matrix, order, is_complex, t->values, t->values + order);
    double reciprocal = 1;
    int doubtful = 0;
    t->pivots[n - 1] = 0; /* only complex factors, which have half as many, leave it so */
    if (n <= HBL_SMALL ? hbl_factor_small(t->matrix, order, t->pivots)
        : is_complex   ? t->lapack->zgetrf(LAPACK_COL_MAJOR, n / 2, n / 2, HBL_COMPLEX(t->matrix), n, t->pivots)
                       : t->lapack->dgetrf(LAPACK_COL_MAJOR, n, n, t->matrix, n, t->pivots))
        return HBL_SINGULAR;
    for (const double *pivot = t->matrix; pivot < t->matrix + order * order; pivot += (1 + is_complex) * (order + 1))
        doubtful |= fabs(pivot[0]) < HBL_DOUBTFUL_PIVOT && fabs(pivot[is_complex]) < HBL_DOUBTFUL_PIVOT;
    if (doubtful) {
        if (!hbl_reserve(t, 4.0 * n))
            return HBL_NO_MEMORY;
        if (is_complex)
            t->lapack->zgecon(LAPACK_COL_MAJOR, '1', n / 2, HBL_COMPLEX(t->matrix), n, norm, &reciprocal,
                              HBL_COMPLEX(t->work), t->work + 2 * order);
        else
            t->lapack->dgecon(LAPACK_COL_MAJOR, '1', n, t->matrix, n, norm, &reciprocal, t->work, t->integers + n);
    }
    return reciprocal >= DBL_EPSILON / 2 ? HBL_DONE : HBL_SINGULAR;
}

static inline void hbl_scale_rows(double *b, int64_t n, int64_t count, const double *scales)
{
    for (int64_t j = 0; j < count; j++)
        for (int64_t i = 0; i < n; i++)
            b[j * n + i] *= scales[i];
}

/* Of an inverse, only the even columns need solving for. */
static inline void hbl_substitute_complex(struct hbl_task *t, lapack_int count)
{
    const lapack_int n = (lapack_int)t->call->rows, step = t->call->function == HBL_INVERSE ? 2 : 1;
    t->lapack->zgetrs(LAPACK_COL_MAJOR, t->call->transposed ? 'C' : 'N', n / 2, count / step, HBL_COMPLEX(t->matrix), n,
                      t->pivots, HBL_COMPLEX(t->left), n / 2 * step);
    if (step == 2)
        hbl_fill_blocks(t->left, n, n, 1);
}

/* With the factors of the matrix, or of its transpose. */
static inline enum hbl_outcome hbl_solve(struct hbl_task *t)
{
    const int64_t n = t->call->rows, count = t->call->function == HBL_SOLVE ? t->call->extra : n;
    const int transposed = t->call->transposed;
    if (t->call->function == HBL_SOLVE)
        hbl_gather(t, 2, n, count, t->left);
    for (int64_t j = 0; t->call->function == HBL_INVERSE && j < n; j++)
        for (int64_t i = 0; i < n; i++)
            t->left[j * n + i] = i == j;
    hbl_scale_rows(t->left, n, count, t->values + (transposed ? n : 0));
    if (t->pivots[n - 1] == 0)
        hbl_substitute_complex(t, (lapack_int)count);
    else if (n > HBL_SMALL || count > HBL_SMALL)
        t->lapack->dgetrs(LAPACK_COL_MAJOR, transposed ? 'T' : 'N', (lapack_int)n, (lapack_int)count, t->matrix,
                          (lapack_int)n, t->pivots, t->left, (lapack_int)n);
    else
        for (double *x = t->left; x < t->left + n * count; x += n)
            (transposed ? hbl_substitute_transposed : hbl_substitute)(t->matrix, n, t->pivots, x);
    hbl_scale_rows(t->left, n, count, t->values + (transposed ? 0 : n));
    hbl_scatter(t, 0, t->left, 1, n);
    return HBL_DONE;
}

static inline void hbl_negate(double *x, int64_t count, int64_t step)
{
    for (int64_t k = 0; k < count; k++)
        x[k * step] = -x[k * step];
}

/* Makes the entry of largest magnitude positive; the first, of those that only rounding tells apart. */
static inline int hbl_orient(double *column, int64_t count)
{
    double largest = 0;
    for (int64_t k = 0; k < count; k++)
        largest = fmax(largest, fabs(column[k]));
    int64_t first = 0;
    while (first + 1 < count && fabs(column[first]) < largest * (1 - 1e-12))
        first++;
    const int flips = column[first] < 0;
    if (flips)
        hbl_negate(column, count, 1);
    return flips;
}

static inline enum hbl_outcome hbl_real_eigh(struct hbl_task *t, lapack_int n)
{
    double *a = t->matrix, wanted = 0;
    lapack_int integers = 0;
    t->lapack->dsyevd(LAPACK_COL_MAJOR, 'V', 'L', n, a, n, t->values, &wanted, -1, &integers, -1);
    if (!hbl_reserve(t, wanted))
        return HBL_NO_MEMORY;
    if (t->lapack->dsyevd(LAPACK_COL_MAJOR, 'V', 'L', n, a, n, t->values, t->work, t->work_count, t->integers, 8 * n))
        return HBL_NO_CONVERGENCE;
    for (int64_t k = 1; k <= t->call->extra; k++)
        hbl_orient(a + (n - k) * n, n);
    return HBL_DONE;
}

/* The least workspace that it asks for leaves no room for its last step to run in blocks. */
static inline enum hbl_outcome hbl_complex_eigh(struct hbl_task *t, lapack_int n)
{
    const double order = (double)n / 2, numbers = order * order + 130 * order + 4160,
                 reals = 2 * order * order + 5 * order + 1;
    if (!hbl_reserve(t, 2 * numbers + reals))
        return HBL_NO_MEMORY;
    if (t->lapack->zheevd(LAPACK_COL_MAJOR, 'V', 'L', n / 2, HBL_COMPLEX(t->matrix), n, t->values, HBL_COMPLEX(t->work),
                          (lapack_int)numbers, t->work + 2 * (int64_t)numbers, (lapack_int)reals, t->integers, 8 * n))
        return HBL_NO_CONVERGENCE;
    hbl_repeat_values(t->values, n);
    hbl_fill_blocks(t->matrix, n, n, -1); /* the columns are read from the last */
    return HBL_DONE;
}

static inline enum hbl_outcome hbl_eigh(struct hbl_task *t)
{
    const int64_t order = t->call->rows;
    double *a = t->matrix;
    for (int64_t j = 0; j < order; j++)
        for (int64_t i = j + 1; i < order; i++)
            a[j * order + i] = a[j * order + i] / 2 + a[i * order + j] / 2;
    const enum hbl_outcome outcome = (t->call->is_complex ? hbl_complex_eigh : hbl_real_eigh)(t, (lapack_int)order);
    if (outcome)
        return outcome;
    hbl_scatter(t, 0, t->values + order - 1, -1, 0); /* LAPACK's values ascend */
    hbl_scatter(t, 1, a + (order - 1) * order, 1, -order);
    return HBL_DONE;
}

static inline enum hbl_outcome hbl_real_svd(struct hbl_task *t, lapack_int m, lapack_int n, lapack_int k)
{
    double *a = t->matrix, *u = t->left, *v = t->right, wanted = 0;
    t->lapack->dgesdd(LAPACK_COL_MAJOR, 'S', m, n, a, m, t->values, u, m, v, k, &wanted, -1, t->integers);
    if (!hbl_reserve(t, fmax(wanted, 5.0 * k + fmax(m, n))))
        return HBL_NO_MEMORY;
    if (t->lapack->dgesdd(LAPACK_COL_MAJOR, 'S', m, n, a, m, t->values, u, m, v, k, t->work, t->work_count,
                          t->integers)) {
        hbl_gather(t, 3, m, n, a); /* QR iteration is slower than divide and conquer, but fails more rarely */
        if (t->lapack->dgesvd(LAPACK_COL_MAJOR, 'S', 'S', m, n, a, m, t->values, u, m, v, k, t->work, t->work_count))
            return HBL_NO_CONVERGENCE;
    }
    for (int64_t j = 0; j < t->call->extra; j++)
        if (hbl_orient(u + j * m, m))
            hbl_negate(v + j, n, k);
    return HBL_DONE;
}

static inline enum hbl_outcome hbl_complex_svd(struct hbl_task *t, lapack_int m, lapack_int n, lapack_int k)
{
    lapack_complex_double *a = HBL_COMPLEX(t->matrix), *u = HBL_COMPLEX(t->left), *v = HBL_COMPLEX(t->right);
    const double shorter = (double)k / 2, longer = fmax(m, n) / 2;
    double wanted[2] = {0}, unused = 0;
    t->lapack->zgesdd(LAPACK_COL_MAJOR, 'S', m / 2, n / 2, a, m, t->values, u, m, v, k, HBL_COMPLEX(wanted), -1,
                      &unused, t->integers);
    const double numbers = fmax(wanted[0], 2 * shorter + longer);
    if (!hbl_reserve(t, 2 * numbers + shorter * fmax(5 * shorter + 7, 2 * longer + 2 * shorter + 1)))
        return HBL_NO_MEMORY;

    double *reals = t->work + 2 * (int64_t)numbers;
    if (t->lapack->zgesdd(LAPACK_COL_MAJOR, 'S', m / 2, n / 2, a, m, t->values, u, m, v, k, HBL_COMPLEX(t->work),
                          (lapack_int)numbers, reals, t->integers)) {
        hbl_gather(t, 3, m, n, t->matrix);
        if (t->lapack->zgesvd(LAPACK_COL_MAJOR, 'S', 'S', m / 2, n / 2, a, m, t->values, u, m, v, k,
                              HBL_COMPLEX(t->work), (lapack_int)numbers, reals))
            return HBL_NO_CONVERGENCE;
    }
    hbl_repeat_values(t->values, k);
    hbl_fill_blocks(t->left, m, k, 1);
    hbl_fill_blocks(t->right, k, n, 1);
    return HBL_DONE;
}

static inline enum hbl_outcome hbl_svd(struct hbl_task *t)
{
    const lapack_int m = (lapack_int)t->call->rows, n = (lapack_int)t->call->columns, k = m < n ? m : n;
    const enum hbl_outcome outcome = (t->call->is_complex ? hbl_complex_svd : hbl_real_svd)(t, m, n, k);
    if (outcome)
        return outcome;
    hbl_scatter(t, 0, t->left, 1, m);
    hbl_scatter(t, 1, t->values, 1, 0);
    hbl_scatter(t, 2, t->right, 1, k);
    return HBL_DONE;
}

/* With `kept` at 0 it finds R and the reflections, and else it forms so many columns of Q from those. A `count` of -1
 * only asks for the doubles of workspace. */
static inline void hbl_reflect(struct hbl_task *t, lapack_int kept, double *work, lapack_int count)
{
    const lapack_int m = (lapack_int)t->call->rows, n = (lapack_int)t->call->columns,
                     pairs = count < 0 ? -1 : count / 2;
    lapack_complex_double *a = HBL_COMPLEX(t->matrix), *scales = HBL_COMPLEX(t->values);
    if (t->call->is_complex && kept)
        t->lapack->zungqr(LAPACK_COL_MAJOR, m / 2, kept / 2, kept / 2, a, m, scales, HBL_COMPLEX(work), pairs);
    else if (t->call->is_complex)
        t->lapack->zgeqrf(LAPACK_COL_MAJOR, m / 2, n / 2, a, m, scales, HBL_COMPLEX(work), pairs);
    else if (kept)
        t->lapack->dorgqr(LAPACK_COL_MAJOR, m, kept, kept, t->matrix, m, t->values, work, count);
    else
        t->lapack->dgeqrf(LAPACK_COL_MAJOR, m, n, t->matrix, m, t->values, work, count);

    if (t->call->is_complex && count < 0)
        *work *= 2;
    else if (t->call->is_complex)
        hbl_fill_blocks(t->matrix, m, kept ? kept : n, 1);
}

static inline enum hbl_outcome hbl_qr(struct hbl_task *t)
{
    const lapack_int m = (lapack_int)t->call->rows, n = (lapack_int)t->call->columns, kept = (lapack_int)t->call->extra;
    double *a = t->matrix, *r = t->right, to_factor[2] = {0}, to_form[2] = {0};
    hbl_reflect(t, 0, to_factor, -1);
    hbl_reflect(t, kept, to_form, -1);
    if (!hbl_reserve(t, fmax(fmax(*to_factor, *to_form), n)))
        return HBL_NO_MEMORY;
    hbl_reflect(t, 0, t->work, t->work_count);
    for (int64_t i = 0; i < kept; i++)
        for (int64_t j = 0; j < n; j++)
            r[i * n + j] = j < i ? 0 : a[j * m + i];
    hbl_reflect(t, kept, t->work, t->work_count);
    for (int64_t i = 0; i < kept; i++)
        if (r[i * n + i] < 0) {
            hbl_negate(r + i * n + i, n - i, 1);
            hbl_negate(a + i * m, m, 1);
        }
    hbl_scatter(t, 0, a, 1, m);
    hbl_scatter(t, 1, r, n, 1);
    return HBL_DONE;
}

/* LAPACK may not end on a matrix that is not finite. */
static inline enum hbl_outcome hbl_give_nan(const struct hbl_task *t)
{
    const double unknown = NAN;
    for (int o = 0; o < t->call->results; o++)
        hbl_scatter(t, o, &unknown, 0, 0);
    return HBL_DONE;
}

/* A matrix's stored factors are its outcome, or NaN if it is not finite; the scales, the pivots, and L and U. */
static inline enum hbl_outcome hbl_with_stored_factors(struct hbl_task *t, int64_t which)
{
    const struct hbl_call *c = t->call;
    const int64_t n = c->rows;
    double *outcome = (double *)t->arrays[c->factored ? c->count : 0] + which * (1 + 3 * n + n * n);
    t->values = outcome + 1;
    t->pivots = (lapack_int *)(t->values + 2 * n);
    t->matrix = t->values + 3 * n;
    if (c->factored)
        return isnan(*outcome) ? hbl_give_nan(t) : *outcome > 0 ? (enum hbl_outcome)(int)*outcome : hbl_solve(t);
    *outcome = hbl_gather(t, 1, n, n, t->matrix) ? (double)hbl_factor(t) : NAN;
    return HBL_DONE;
}

static inline enum hbl_outcome hbl_one_matrix(struct hbl_task *t, int64_t which)
{
    const struct hbl_call *c = t->call;
    for (int o = 0; o < c->count; o++)
        t->start[o] = hbl_axes_offset(c->operands[o].batch, which);
    if (c->factored || c->function == HBL_FACTOR)
        return hbl_with_stored_factors(t, which);
    if (!hbl_gather(t, c->results, c->rows, c->columns, t->matrix))
        return hbl_give_nan(t);
    if (c->function >= HBL_EIGH)
        return c->function == HBL_QR ? hbl_qr(t) : c->function == HBL_SVD ? hbl_svd(t) : hbl_eigh(t);
    const enum hbl_outcome outcome = hbl_factor(t);
    return outcome ? outcome : hbl_solve(t);
}

/* The matrices from `*at` to before `end`. On failure `*at` is the one at fault. */
static inline enum hbl_outcome hbl_some_matrices(struct hbl_task t, int64_t *at, int64_t end)
{
    const struct hbl_call *c = t.call;
    const int64_t least = c->rows < c->columns ? c->rows : c->columns;
    const int64_t left = c->rows * (c->function == HBL_SOLVE                               ? c->extra
                                    : c->function == HBL_SVD || c->function == HBL_INVERSE ? least
                                                                                           : 0);
    const int64_t right = c->function == HBL_SVD || c->function == HBL_QR ? least * c->columns : 0;
    const int64_t matrix = c->factored || c->function == HBL_FACTOR ? 0 : c->rows * c->columns;
    const int64_t numbers = matrix + left + right + 2 * least;
    int64_t offsets = 0;
    for (int o = 0; o < c->count; o++)
        offsets += hbl_axes_extent(c->operands[o].down) + hbl_axes_extent(c->operands[o].across);
    double *const memory = t.matrix = malloc((size_t)(numbers + offsets + 8 * least) * sizeof(double));
    if (!t.matrix)
        return HBL_NO_MEMORY;
    t.left = memset(t.matrix + matrix, 0, (size_t)(numbers - matrix + offsets + 8 * least) * sizeof(double));
    t.right = t.left + left;
    t.values = t.right + right;
    int64_t *list = (int64_t *)(t.matrix + numbers);
    for (int o = 0; o < HBL_MAX_OPERANDS; o++) {
        t.down[o] = t.across[o] = list;
        if (o >= c->count)
            continue;
        t.across[o] = hbl_list_offsets(c->operands[o].down, list);
        list = hbl_list_offsets(c->operands[o].across, t.across[o]);
    }
    t.pivots = t.integers = (lapack_int *)list;
    enum hbl_outcome outcome = HBL_DONE;
    for (; *at < end; ++*at) {
        outcome = hbl_one_matrix(&t, *at);
        if (outcome)
            break;
    }
    free(t.work);
    free(memory);
    return outcome;
}

/* On failure `*failed` is the first matrix of the batch that is at fault. */
static inline enum hbl_outcome hbl_run_call(const struct hbl_call *c, const struct hbl_lapack *lapack,
                                            void *const *arrays, int threads, int64_t *failed)
{
    const struct hbl_task task = {.call = c, .lapack = lapack, .arrays = arrays};
    enum hbl_outcome outcome = HBL_DONE;
    *failed = 0;
    if (!c->batch || !c->rows || !c->columns || !c->extra)
        return outcome;
#ifdef _OPENMP
    const double each = (double)c->rows * (double)c->columns * (double)(c->rows + c->columns + c->extra);
    if (threads > 1 && c->batch >= threads && each * (double)c->batch >= HBL_SHARED_WORK) {
        *failed = c->batch;
#pragma omp parallel for num_threads(threads)
        for (int share = 0; share < threads; share++) {
            int64_t at = c->batch * share / threads;
            const enum hbl_outcome own = hbl_some_matrices(task, &at, c->batch * (share + 1) / threads);
#pragma omp critical(hbl_call)
            if (own && at < *failed) {
                *failed = at;
                outcome = own;
            }
        }
        return outcome;
    }
    const int usual = omp_get_max_threads(); /* an OpenMP build of LAPACK follows it */
    omp_set_num_threads(each < 2.0 * HBL_THREADED * HBL_THREADED * HBL_THREADED ? 1 : threads);
    outcome = hbl_some_matrices(task, failed, c->batch);
    omp_set_num_threads(usual);
#else
    (void)threads;
    outcome = hbl_some_matrices(task, failed, c->batch);
#endif
    return outcome;
}
