/* The LU factors of one matrix, and solutions with them. */
#ifndef HBL_RUNTIME_MATRIX_SOLVE_H
#define HBL_RUNTIME_MATRIX_SOLVE_H

#include "exec/runtime_matrix.h"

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

#endif
