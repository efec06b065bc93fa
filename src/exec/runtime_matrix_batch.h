/* Runs a call on each matrix of its batch. */
#ifndef HBL_RUNTIME_MATRIX_BATCH_H
#define HBL_RUNTIME_MATRIX_BATCH_H

#include "exec/runtime_matrix_factorize.h"
#include "exec/runtime_matrix_solve.h"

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

#endif
