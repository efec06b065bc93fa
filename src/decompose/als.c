/* One pass over a factor's rows sums the threads' parts of its MTTKRP, solves, and finds the new Gram matrix. Columns
 * are not normalised in memory: their norms, which that matrix gives, go into the later solves. Each solve also divides
 * by the last weights, so that the norms stay near 1. Products of many norms need the range of a long double. */
#include "decompose/als.h"

#include "base/pages.h"
#include "base/stop.h"
#include "decompose/dense_residual.h"
#include "decompose/dense_tree.h"
#include "decompose/factor.h"
#include "decompose/row_routes.h"
#include "decompose/wide_start.h"

#include <math.h>
#include <string.h>

enum {
    NORM_BITS = 200, /* by which all modes' norms together may stray from 1 */
    SPREADING_SWEEPS = 2,
    /* Of coordinate descent in a mode's update: as many as cost a fraction of its MTTKRP, within these limits. */
    MIN_PASSES = 2,
    MAX_PASSES = 12,
    ENTRIES_A_PASS = 16, /* for each element of the factor */
    RESTART_PASSES = 100 /* that recover the weights of a given start */
};

/* Of the terms that cancel in a squared residual. Below it, fewer than half the residual's digits are left. */
static const double MIN_RESIDUAL_SHARE = 0x1p-26;

static const double WIDE_RIDGE = 1e-3; /* keeps the spare components of a start from cancelling each other */

static int64_t matrix_size(const cp *d)
{
    return d->width * d->width;
}

double als_workspace_rows(const cp *d)
{
    return (2.0 * d->order + 2 + NORMAL_EQUATIONS_MATRICES + d->settings.threads) * (double)d->width;
}

als *als_new(arena *a, const cp *d)
{
    als *s = ARENA_NEW(a, als, 1);
    s->grams = PAGES_NEW(a, double, d->order *matrix_size(d));
    s->later = PAGES_NEW(a, double, d->order *matrix_size(d));
    s->earlier = PAGES_NEW(a, double, matrix_size(d));
    s->norms = ARENA_NEW(a, double, d->order * d->width);
    s->weights = ARENA_NEW(a, long double, d->width);
    s->scales = ARENA_NEW(a, long double, d->width);
    s->divisors = ARENA_NEW(a, long double, d->width);
    if (d->settings.nonnegative) {
        int64_t most_rows = 0;
        for (int mode = 0; mode < d->order; mode++)
            most_rows = max64(most_rows, d->factors[mode].count);
        s->previous = PAGES_NEW(a, double, most_rows * d->width);
        s->descent_scales = PAGES_NEW(a, double, 2 * d->width);
    }
    return s;
}

static void normalise_gram(const cp *d, int mode)
{
    factor_normalise_gram(d, mode, d->als->norms + mode * d->width, d->als->grams + mode * matrix_size(d));
}

/* The given rows of empty slices count in the Gram matrix, until their mode's first update. */
static void add_rows_not_held(const cp *d, int mode, const double *block)
{
    const cp_factor *f = &d->factors[mode];
    const int64_t *held = f->ids + f->owned_first, *held_end = held + f->owned_count;
    row_update staged = factor_rows(d, mode);
    staged.rows = d->work->equations.scratch;
    memset(staged.rows, 0, (size_t)(ROW_BLOCK * d->width) * sizeof *staged.rows);
    for (int64_t id = f->block_first, count = 0; id < f->block_end; id++) {
        if (held < held_end && *held == id)
            held++;
        else
            factor_divide_by_largest(d, mode, staged.rows + count++ * d->width,
                                     block + (id - f->block_first) * d->settings.rank);
        if (count == ROW_BLOCK || id + 1 == f->block_end) {
            d->kernels->update(&staged, 0, count, d->work->sums, d->work->scratch);
            count = 0;
        }
    }
}

static void finish_start(cp *d, int mode)
{
    cp_reduce(d, d->work->sums, matrix_size(d), REDUCE_SUM);
    normalise_gram(d, mode);
    row_routes_spread(d, &d->factors[mode]);
    for (int r = 0; r < d->settings.rank; r++)
        d->als->weights[r] = 0;
    d->als->has_weights = false;
    d->work->equations.was_singular = false;
}

static void start_from_rows(cp *d, int mode)
{
    const row_update rows = factor_rows(d, mode);
    factor_update(d, mode, &rows);
    finish_start(d, mode);
    d->als->is_given = false;
}

void als_start(cp *d, int mode, const double *block)
{
    factor_load(d, mode, block, false);
    const row_update rows = factor_rows(d, mode);
    factor_update(d, mode, &rows);
    if (block)
        add_rows_not_held(d, mode, block);
    finish_start(d, mode);
    d->als->is_given = block;
}

/* After a sweep: makes each factor's columns orthonormal, if they are independent. The result is a start. */
static void orthogonalise(cp *d)
{
    const als *s = d->als;
    normal_equations *e = &d->work->equations;
    for (int mode = 0; mode < d->order; mode++) {
        row_update rows = factor_rows(d, mode);
        memcpy(e->gram, s->grams + mode * matrix_size(d), (size_t)matrix_size(d) * sizeof *s->grams);
        rows.matrices = e->matrices;
        rows.matrix_count = isfinite(normal_equations_orthogonalise(e, s->norms + mode * d->width, 0));
        factor_update(d, mode, &rows);
        finish_start(d, mode);
    }
}

static void allocate_wide(arena *a, const cp *d, cp *wide)
{
    double **rows = ARENA_NEW(a, double *, d->order);
    for (int mode = 0; mode < d->order; mode++)
        rows[mode] = wide->factors[mode].rows;
    wide->settings.ridge = fmax(d->settings.ridge, WIDE_RIDGE);
    wide->als = als_new(a, wide);
    if (d->sparse.run)
        wide->sparse.run = mttkrp_at_width(a, d->sparse.run, wide->kernels, wide->width, rows);
}

static bool sweep_wide(cp *wide, double progress, double *fit, hbltile_diag *diag)
{
    (void)progress;
    return als_sweep(wide, fit, diag);
}

static pruned_model model_of(const cp *d)
{
    return (pruned_model){d->als->grams, d->als->norms, d->als->weights};
}

/* Chosen on six knowledge graphs at ranks 10 and 32, where dropping components by stages gained 1% of the fit. */
static const wide_stage QUICK_STAGES[] = {{1, 4}, {0, 0}},
                        SLOW_STAGES[] = {{1, 12}, {0.5, 8}, {0.2, 8}, {0, 4}, {0, 0}};
static const wide_method wide_als = {QUICK_STAGES,    SLOW_STAGES, 3,       allocate_wide,
                                     start_from_rows, sweep_wide,  model_of};

/* From a random start, components crowd onto a dense tensor's largest terms, and the sweeps stall without the others.
 * Orthogonalising spreads them (Sharan and Valiant, 2017). */
static bool start_from_seed(cp *d, hbltile_diag *diag)
{
    if (!d->dense)
        return wide_start(d, &wide_als, diag);

    for (int mode = 0; mode < d->order; mode++)
        als_start(d, mode, NULL);
    for (int round = 0; !d->settings.nonnegative && round < SPREADING_SWEEPS; round++) {
        double fit = 0;
        if (!cp_agree(d, stop_check(diag), diag) || !als_sweep(d, &fit, diag))
            return false;
        orthogonalise(d);
    }
    return true;
}

static void multiply_elements(const cp *d, double *to, const double *x, const double *y)
{
    const int64_t size = matrix_size(d);
#pragma omp simd
    for (int64_t at = 0; at < size; at++)
        to[at] = x[at] * y[at];
}

/* `scales` turn the MTTKRP into that of the normalised factors. `divisors` are a guess at the new weights. */
static void choose_scales(const cp *d, int mode)
{
    const als *s = d->als;
    for (int r = 0; r < d->settings.rank; r++) {
        long double product = 1;
        for (int other = 0; other < d->order; other++)
            product *= other == mode ? 1 : s->norms[other * d->width + r];
        s->scales[r] = product > 0 ? 1 / product : 0;
        s->divisors[r] = s->weights[r] > 0 ? s->weights[r] : sqrt(d->squared_norm) * s->scales[r];
    }
    long double any = 0;
    for (int r = 0; r < d->settings.rank; r++)
        any = s->divisors[r] > any ? s->divisors[r] : any;
    for (int r = 0; r < d->settings.rank; r++)
        if (!(s->scales[r] > 0))
            s->divisors[r] = any > 0 ? any : 1;
}

static bool norms_have_strayed(const cp *d)
{
    const double limit = exp2(2 * fmax(1, (double)NORM_BITS / d->order));
    for (int r = 0; r < d->settings.rank; r++) {
        const double square = d->work->sums[r * d->width + r];
        if (d->als->scales[r] > 0 && !(square < limit && square > 1 / limit))
            return true;
    }
    return false;
}

/* By the largest elements, since the squares may have left the range of a double. */
static void rescale(const cp *d, int mode)
{
    const cp_factor *f = &d->factors[mode];
    double *owned = f->rows + f->owned_first * d->width;
    factor_find_largest(d, mode, owned, f->owned_count, d->width);
    for (double *row = owned; row < owned + f->owned_count * d->width; row += d->width)
        factor_divide_by_largest(d, mode, row, row);
    for (int r = 0; r < d->settings.rank; r++)
        d->als->divisors[r] *= d->work->largest[r];
    factor_find_gram(d, mode);
}

static bool find_mttkrp(cp *d, int mode, row_update *update, hbltile_diag *diag)
{
    const cp_factor *f = &d->factors[mode];
    if (d->dense && !cp_agree(d, dense_tree_run(d, mode, diag), diag))
        return false;
    if (d->sparse.run)
        mttkrp_run(d->sparse.run, mode, update);
    else if (!d->dense)
        memset(f->rows, 0, (size_t)(f->count * d->width) * sizeof *f->rows);
    row_routes_collect(d, f, update);
    return true;
}

/* The update of hierarchical ALS (Cichocki and Phan, 2009), repeated while the MTTKRP is at hand (Gillis and Glineur,
 * 2012). With D the divisors and S the scales, the stored rows y are to meet y D G D^-1 = MTTKRP S D^-1. A start has no
 * weights, so it takes those that make the model as large as the tensor. */
static row_descent prepare_descent(const cp *d, int mode)
{
    const als *s = d->als;
    const normal_equations *e = &d->work->equations;
    const int rank = d->settings.rank;
    const double *norms = s->norms + mode * d->width, *own = s->grams + mode * matrix_size(d);
    double model_squares = 0;
    for (int64_t at = 0; !s->has_weights && at < matrix_size(d); at++)
        model_squares += e->gram[at] * own[at];

    double *previous_scales = s->descent_scales, *right_scales = previous_scales + d->width;
    for (int r = 0; r < rank; r++) {
        const long double weight = s->has_weights ? s->weights[r] : sqrt(d->squared_norm / model_squares);
        const bool is_live = weight > 0 && norms[r] > 0 && s->scales[r] > 0;
        s->divisors[r] = is_live ? weight : sqrt(d->squared_norm);
        previous_scales[r] = is_live ? 1 / norms[r] : 0;
        right_scales[r] = (double)(s->scales[r] / s->divisors[r]);
    }
    for (int i = 0; i < rank; i++)
        for (int j = 0; j < rank; j++)
            e->matrices[i * d->width + j] =
                i == j ? 1 + d->settings.ridge : (double)(e->gram[i * d->width + j] * s->divisors[i] / s->divisors[j]);

    const int64_t affordable = d->entries / d->shape[mode] / rank / ENTRIES_A_PASS;
    const int passes = (int)max64(MIN_PASSES, min64(MAX_PASSES, affordable));
    return (row_descent){s->previous, previous_scales, right_scales,
                         !s->has_weights && s->is_given ? RESTART_PASSES : passes};
}

/* A component whose column descends to 0 would be lost for good. It gets a fresh column, and the weight 0. */
static void revive_columns(const cp *d, int mode)
{
    bool any = false;
    for (int r = 0; r < d->settings.rank; r++)
        if (d->als->scales[r] > 0 && d->work->sums[r * d->width + r] == 0) {
            factor_seed_column(d, mode, r, 0, false);
            d->als->divisors[r] = 0;
            any = true;
        }
    if (any)
        factor_find_gram(d, mode);
}

static bool update_mode(cp *d, int mode, hbltile_diag *diag)
{
    als *s = d->als;
    normal_equations *e = &d->work->equations;
    row_update update = factor_rows(d, mode);
    if (s->previous)
        memcpy(s->previous, update.rows, (size_t)(d->factors[mode].count * d->width) * sizeof *s->previous);
    if (!find_mttkrp(d, mode, &update, diag))
        return false;

    choose_scales(d, mode);
    multiply_elements(d, e->gram, s->earlier, s->later + mode * matrix_size(d));
    const row_descent descent = s->previous ? prepare_descent(d, mode) : (row_descent){0};
    update.descent = s->previous ? &descent : NULL;
    update.matrices = e->matrices;
    update.matrix_count = s->previous ? 1 : normal_equations_solve(e, d->settings.ridge, s->scales, s->divisors);
    if (!update.matrix_count)
        return cp_broke_down(d, diag);
    factor_update(d, mode, &update);
    cp_reduce(d, d->work->sums, matrix_size(d) + d->width, REDUCE_SUM);

    long double inner = 0;
    for (int r = 0; r < d->settings.rank; r++)
        inner += s->scales[r] * s->divisors[r] * d->work->sums[matrix_size(d) + r];
    s->inner = (double)inner;
    if (norms_have_strayed(d))
        rescale(d, mode);
    if (s->previous)
        revive_columns(d, mode);
    normalise_gram(d, mode);
    for (int r = 0; r < d->settings.rank; r++)
        s->weights[r] = s->divisors[r] * s->norms[mode * d->width + r];
    s->has_weights = true;
    multiply_elements(d, s->earlier, s->earlier, s->grams + mode * matrix_size(d));
    row_routes_spread(d, &d->factors[mode]);
    return true;
}

/* |X - model|^2 = |X|^2 - 2 <X, model> + |model|^2, and the last update has left both terms at hand. */
static double fit_of(const cp *d)
{
    const als *s = d->als;
    long double residual = d->squared_norm - 2 * (long double)s->inner;
    for (int i = 0; i < d->settings.rank; i++) {
        long double row = 0;
        for (int j = 0; j < d->settings.rank; j++)
            row += s->earlier[i * d->width + j] * s->weights[j];
        residual += s->weights[i] * row;
    }
    return residual < 0 ? 1 : 1 - sqrt((double)(residual / d->squared_norm));
}

bool als_sweep(cp *d, double *fit, hbltile_diag *diag)
{
    const als *s = d->als;
    factor_later_products(d, s->grams, s->later);
    for (int64_t at = 0; at < matrix_size(d); at++)
        s->earlier[at] = 1;
    for (int mode = 0; mode < d->order; mode++)
        if (!update_mode(d, mode, diag))
            return false;
    *fit = fit_of(d);
    bool any_weight = false;
    for (int r = 0; r < d->settings.rank; r++)
        any_weight |= s->weights[r] > 0;
    if (!isfinite(*fit))
        return cp_broke_down(d, diag);
    return any_weight || DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                                   "every component of the start is 0 wherever %s is not, to working precision; try "
                                   "another start",
                                   d->name);
}

/* A sweep's fit comes from inner products, which cancel near 1. A dense tensor's can come from its elements. */
static void refine_fit(cp *d, double *fit)
{
    const als *s = d->als;
    long double terms = d->squared_norm;
    for (int r = 0; r < d->settings.rank; r++)
        terms += s->weights[r] * s->weights[r];
    if (!d->dense || !cp_any_rank(d, (1 - *fit) * (1 - *fit) * d->squared_norm < MIN_RESIDUAL_SHARE * terms))
        return;

    double *scales = d->work->scratch;
    for (int r = 0; r < d->settings.rank; r++) {
        long double norm = 1;
        for (int mode = 0; mode < d->order; mode++)
            norm *= s->norms[mode * d->width + r];
        scales[r] = norm > 0 ? (double)(s->weights[r] / norm) : 0;
    }
    double squares = dense_residual_squares(d, scales);
    cp_reduce(d, &squares, 1, REDUCE_SUM);
    *fit = 1 - sqrt(squares / d->squared_norm);
}

static void copy_result(const cp *d, int number, double *data)
{
    if (number < d->order)
        factor_copy_block(d, number, d->als->norms + number * d->width, data);
    for (int r = 0; number == d->order && r < d->settings.rank; r++)
        data[r] = (double)d->als->weights[r];
}

const cp_method als_method = {als_start, start_from_seed, als_sweep, refine_fit, NULL, copy_result};
