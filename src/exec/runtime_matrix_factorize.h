/* eigh, svd and qr of one matrix. */
#ifndef HBL_RUNTIME_MATRIX_FACTORIZE_H
#define HBL_RUNTIME_MATRIX_FACTORIZE_H

#include "exec/runtime_matrix.h"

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

#endif
