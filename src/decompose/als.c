/* One pass over a factor's rows sums the threads' parts of its MTTKRP, solves, and finds the new Gram matrix. Columns
 * are not normalised in memory: their norms, which that matrix gives, go into the later solves. Each solve also divides
 * by the last weights, so that the norms stay near 1. Products of many norms need the range of a long double. */
#include "decompose/als.h"

#include "base/pages.h"
#include "base/random.h"
#include "decompose/dense_residual.h"
#include "decompose/dense_tree.h"
#include "decompose/normal_equations.h"
#include "decompose/row_routes.h"

#include <math.h>
#include <string.h>

enum {
    PART_STEPS = 1 << 14,    /* vector multiply-adds that are worth a thread */
    FULL_SPREAD_MODES = 256, /* the highest order whose seeded start takes all of (0, 1] */
    NORM_BITS = 200          /* by which all modes' norms together may stray from 1 */
};

/* Of the terms that cancel in a squared residual. Below it, fewer than half the residual's digits are left. */
static const double MIN_RESIDUAL_SHARE = 0x1p-26;

typedef struct als {
    normal_equations equations;
    double *grams;           /* of each mode's normalised columns */
    double *earlier, *later; /* their elementwise products: before this mode, and after each */
    double *norms;           /* of each mode's columns as they are stored */
    long double *weights;    /* 0 where not known */
    long double *scales, *divisors;
    double *sums, *scratch; /* of each part */
    double *largest;
    double inner; /* of the tensor and the model */
} als;

static int64_t matrix_size(const cp *d)
{
    return d->width * d->width;
}

double als_workspace_rows(const cp *d)
{
    return (2.0 * d->order + 2 + NORMAL_EQUATIONS_MATRICES + d->settings.threads) * (double)d->width;
}

als *als_new(cp *d)
{
    arena *a = &d->arena;
    als *s = ARENA_NEW(a, als, 1);
    s->equations = normal_equations_new(a, d->kernels, d->settings.rank);
    s->grams = PAGES_NEW(a, double, d->order *matrix_size(d));
    s->later = PAGES_NEW(a, double, d->order *matrix_size(d));
    s->earlier = PAGES_NEW(a, double, matrix_size(d));
    s->norms = ARENA_NEW(a, double, d->order * d->width);
    s->weights = ARENA_NEW(a, long double, d->width);
    s->scales = ARENA_NEW(a, long double, d->width);
    s->divisors = ARENA_NEW(a, long double, d->width);
    s->sums = PAGES_NEW(a, double, d->settings.threads *(matrix_size(d) + d->width));
    s->scratch = PAGES_NEW(a, double, d->width * 3 * ROW_BLOCK * d->settings.threads);
    s->largest = ARENA_NEW(a, double, d->width);
    return s;
}

static row_update rows_of(const cp *d, int mode)
{
    return (row_update){.rank = d->settings.rank, .width = d->width, .rows = d->factors[mode].rows};
}

/* Leaves this rank's sums in the first part's. */
static void update_owned_rows(const cp *d, int mode, const row_update *update)
{
    const als *s = d->als;
    const cp_factor *f = &d->factors[mode];
    const int64_t size = matrix_size(d) + d->width, steps = f->owned_count * matrix_size(d) / d->kernels->lanes;
    const int parts = (int)max64(1, min64(d->settings.threads, steps / PART_STEPS));
    const int64_t share = round_up(ceil_div(f->owned_count, parts), ROW_BLOCK), end = f->owned_first + f->owned_count;
#pragma omp parallel for schedule(static, 1) num_threads(parts > 1 ? d->settings.threads : 1)
    for (int part = 0; part < parts; part++) {
        const int64_t first = f->owned_first + part * share;
        double *sums = memset(s->sums + part * size, 0, (size_t)size * sizeof *sums);
        d->kernels->update(update, first, min64(first + share, end), sums,
                           s->scratch + d->width * 3 * ROW_BLOCK * part);
    }
    for (int part = 1; part < parts; part++)
#pragma omp simd
        for (int64_t at = 0; at < size; at++)
            s->sums[at] += s->sums[part * size + at];
}

/* From the ranks' sums. A column of zeros is a component that stays out of all equations. */
static void normalise_gram(const cp *d, int mode)
{
    const als *s = d->als;
    const int64_t width = d->width;
    double *norms = s->norms + mode * width, *gram = s->grams + mode * matrix_size(d), *inverse = s->scratch;
    for (int r = 0; r < d->settings.rank; r++) {
        norms[r] = sqrt(s->sums[r * width + r]);
        inverse[r] = norms[r] > 0 ? 1 / norms[r] : 0;
    }
    for (int i = 0; i < d->settings.rank; i++) {
        for (int j = 0; j < i; j++)
            gram[i * width + j] = gram[j * width + i] = s->sums[j * width + i] * inverse[i] * inverse[j];
        gram[i * width + i] = 1;
    }
}

/* Over all ranks; 1 for a column of zeros. */
static void find_largest(const cp *d, const double *rows, int64_t count, int64_t stride)
{
    double *largest = memset(d->als->largest, 0, (size_t)d->width * sizeof *largest);
    for (const double *row = rows; row < rows + count * stride; row += stride)
        for (int r = 0; r < d->settings.rank; r++)
            largest[r] = fabs(row[r]) > largest[r] ? fabs(row[r]) : largest[r];
    cp_reduce(d, largest, d->settings.rank, REDUCE_MAX);
    for (int r = 0; r < d->settings.rank; r++)
        largest[r] = largest[r] > 0 ? largest[r] : 1;
}

static void divide_by_largest(const cp *d, double *to, const double *row)
{
    for (int r = 0; r < d->settings.rank; r++)
        to[r] = row[r] / d->als->largest[r];
}

/* An element depends only on the seed and on where it is, so that all plans and numbers of ranks start alike. At
 * a high order the elements stay near 1, since a product of one from each mode would underflow. */
static void seed_row(const cp *d, int mode, int64_t id, double *row)
{
    uint64_t state = d->settings.seed;
    state = random_bits(&state) + (uint64_t)mode;
    state = random_bits(&state) + (uint64_t)id;
    state = random_bits(&state);
    const double spread = fmin(1, (double)FULL_SPREAD_MODES / d->order);
    for (int r = 0; r < d->settings.rank; r++)
        row[r] = 1 - spread * random_unit(&state);
}

/* The given rows of empty slices count in the Gram matrix, until their mode's first update. */
static void add_rows_not_held(const cp *d, int mode, const double *block)
{
    const cp_factor *f = &d->factors[mode];
    const int64_t *held = f->ids + f->owned_first, *held_end = held + f->owned_count;
    row_update staged = rows_of(d, mode);
    staged.rows = d->als->equations.scratch;
    memset(staged.rows, 0, (size_t)(ROW_BLOCK * d->width) * sizeof *staged.rows);
    for (int64_t id = f->block_first, count = 0; id < f->block_end; id++) {
        if (held < held_end && *held == id)
            held++;
        else
            divide_by_largest(d, staged.rows + count++ * d->width, block + (id - f->block_first) * d->settings.rank);
        if (count == ROW_BLOCK || id + 1 == f->block_end) {
            d->kernels->update(&staged, 0, count, d->als->sums, d->als->scratch);
            count = 0;
        }
    }
}

static void finish_start(cp *d, int mode)
{
    cp_reduce(d, d->als->sums, matrix_size(d), REDUCE_SUM);
    normalise_gram(d, mode);
    row_routes_spread(d, &d->factors[mode]);
    for (int r = 0; r < d->settings.rank; r++)
        d->als->weights[r] = 0;
    d->als->equations.was_singular = false;
}

void als_start(cp *d, int mode, const double *block)
{
    const cp_factor *f = &d->factors[mode];
    if (block)
        find_largest(d, block, f->block_end - f->block_first, d->settings.rank);
    for (int64_t at = f->owned_first; at < f->owned_first + f->owned_count; at++)
        if (block)
            divide_by_largest(d, f->rows + at * d->width, block + (f->ids[at] - f->block_first) * d->settings.rank);
        else
            seed_row(d, mode, f->ids[at], f->rows + at * d->width);
    const row_update rows = rows_of(d, mode);
    update_owned_rows(d, mode, &rows);
    if (block)
        add_rows_not_held(d, mode, block);
    finish_start(d, mode);
}

void als_orthogonalise(cp *d)
{
    als *s = d->als;
    for (int mode = 0; mode < d->order; mode++) {
        row_update rows = rows_of(d, mode);
        memcpy(s->equations.gram, s->grams + mode * matrix_size(d), (size_t)matrix_size(d) * sizeof *s->grams);
        rows.matrices = s->equations.matrices;
        rows.matrix_count = normal_equations_orthogonalise(&s->equations, s->norms + mode * d->width);
        update_owned_rows(d, mode, &rows);
        finish_start(d, mode);
    }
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
        const double square = d->als->sums[r * d->width + r];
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
    find_largest(d, owned, f->owned_count, d->width);
    for (double *row = owned; row < owned + f->owned_count * d->width; row += d->width)
        divide_by_largest(d, row, row);
    for (int r = 0; r < d->settings.rank; r++)
        d->als->divisors[r] *= d->als->largest[r];
    const row_update rows = rows_of(d, mode);
    update_owned_rows(d, mode, &rows);
    cp_reduce(d, d->als->sums, matrix_size(d), REDUCE_SUM);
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

static bool broke_down(const cp *d, hbltile_diag *diag)
{
    return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                     "the factors of %s have left the range of a double; try another start, or a ridge", d->name);
}

static bool update_mode(cp *d, int mode, hbltile_diag *diag)
{
    als *s = d->als;
    row_update update = rows_of(d, mode);
    if (!find_mttkrp(d, mode, &update, diag))
        return false;
    choose_scales(d, mode);
    multiply_elements(d, s->equations.gram, s->earlier, s->later + mode * matrix_size(d));
    update.matrices = s->equations.matrices;
    update.matrix_count = normal_equations_solve(&s->equations, d->settings.ridge, s->scales, s->divisors);
    if (!update.matrix_count)
        return broke_down(d, diag);
    update_owned_rows(d, mode, &update);
    cp_reduce(d, s->sums, matrix_size(d) + d->width, REDUCE_SUM);
    long double inner = 0;
    for (int r = 0; r < d->settings.rank; r++)
        inner += s->scales[r] * s->divisors[r] * s->sums[matrix_size(d) + r];
    s->inner = (double)inner;
    if (norms_have_strayed(d))
        rescale(d, mode);
    normalise_gram(d, mode);
    for (int r = 0; r < d->settings.rank; r++)
        s->weights[r] = s->divisors[r] * s->norms[mode * d->width + r];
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
    als *s = d->als;
    const int64_t size = matrix_size(d);
    for (int64_t at = 0; at < size; at++)
        s->earlier[at] = s->later[(d->order - 1) * size + at] = 1;
    for (int mode = d->order - 1; mode > 0; mode--)
        multiply_elements(d, s->later + (mode - 1) * size, s->later + mode * size, s->grams + mode * size);
    for (int mode = 0; mode < d->order; mode++)
        if (!update_mode(d, mode, diag))
            return false;
    *fit = fit_of(d);
    bool any_weight = false;
    for (int r = 0; r < d->settings.rank; r++)
        any_weight |= s->weights[r] > 0;
    if (!isfinite(*fit))
        return broke_down(d, diag);
    return any_weight || DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                                   "every component of the start is 0 wherever %s is not, to working precision; try "
                                   "another start",
                                   d->name);
}

void als_refine_fit(cp *d, double *fit)
{
    const als *s = d->als;
    long double terms = d->squared_norm;
    for (int r = 0; r < d->settings.rank; r++)
        terms += s->weights[r] * s->weights[r];
    if (!d->dense || !cp_any_rank(d, (1 - *fit) * (1 - *fit) * d->squared_norm < MIN_RESIDUAL_SHARE * terms))
        return;

    double *scales = s->scratch;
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

static void copy_block(const cp *d, int mode, double *block)
{
    const cp_factor *f = &d->factors[mode];
    const int rank = d->settings.rank;
    const double *norms = d->als->norms + mode * d->width;
    memset(block, 0, (size_t)((f->block_end - f->block_first) * rank) * sizeof *block);
    for (int64_t at = f->owned_first; at < f->owned_first + f->owned_count; at++)
        for (int r = 0; r < rank; r++)
            if (norms[r] > 0)
                block[(f->ids[at] - f->block_first) * rank + r] = f->rows[at * d->width + r] / norms[r];
}

void als_copy_result(const cp *d, int number, double *data)
{
    if (number < d->order)
        copy_block(d, number, data);
    for (int r = 0; number == d->order && r < d->settings.rank; r++)
        data[r] = (double)d->als->weights[r];
}

bool als_met_singular_matrix(const cp *d)
{
    return d->als->equations.was_singular;
}
