/* Higher-order orthogonal iteration (De Lathauwer, De Moor and Vandewalle, 2000). With Y the tensor times the other
 * modes' factors, a factor U should be Y's leading left singular vectors. Steps of subspace iteration take it there
 * from where it is: Z = Y'U, and U = YZ made orthonormal. None lowers the fit, and they cost far less than an SVD. Both
 * products are sums over the ranks' boxes, so Y itself never travels. The last mode's Z is the core. */
#include "decompose/tucker/tucker.h"

#include "base/pages.h"
#include "decompose/dense_tree.h"
#include "decompose/factor.h"
#include "decompose/row_routes.h"
#include "decompose/tucker/dense_projections.h"
#include "decompose/tucker/sparse_projections.h"
#include "lang/parse.h"

#include <math.h>
#include <string.h>

enum {
    MAX_ORDER = NEST_MAX_LOOPS / 2, /* a product has two indices for each mode */
    PART_STEPS = 1 << 14,           /* vector multiply-adds that are worth a thread */
    BLOCK_NUMBERS = 1 << 12,        /* of Y, that stay in the first cache while its columns are summed */
    MAX_PASSES = 12,                /* of Cholesky QR; two or three do, unless columns have to be replaced */
    SHIFTED_PASSES = 2,
    MAX_STEPS = 8
};

static const double WORTHWHILE_GAIN = 0.1; /* of a step, over that of the first */
static const double SHIFT = 1e-12;         /* of a singular Gram matrix, for each column */
static const double DEPENDENT = 1e5;       /* what Gram-Schmidt would multiply such a column's rest by, at least */
static const double ROUNDING = 1e-14;      /* of the core's squares */

typedef struct tucker {
    dense_projections *dense; /* one of these two */
    sparse_projections *sparse;
    double *projection; /* Y, with spare rows for whole tiles */
    double *reduced;    /* Z, for each thread, in rows of the kernels' width */
    int64_t reduced_size;
    double *norms, *core, *spare_core;
    executor **rotations; /* of each mode */
} tucker;

int64_t tucker_columns(const cp *d, int mode)
{
    int64_t columns = 1;
    for (int other = 0; other < d->order; other++)
        columns = saturating_mul(columns, other == mode ? 1 : cp_rank_of(d, other));
    return columns;
}

bool tucker_check_ranks(const cp *d, hbltile_diag *diag)
{
    if (d->order > MAX_ORDER)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                         "%s has %d modes, but a Tucker decomposition takes up to %d", d->name, d->order, MAX_ORDER);
    if (d->settings.rank_count != d->order)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s has %d modes, and needs a rank for each, not %d", d->name,
                         d->order, d->settings.rank_count);
    for (int mode = 0; mode < d->order; mode++)
        if (cp_rank_of(d, mode) > d->shape[mode])
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "mode %d of %s has extent %lld, so its rank cannot be %d",
                             mode + 1, d->name, (long long)d->shape[mode], cp_rank_of(d, mode));
    return true;
}

/* A column of zeros gets fresh numbers, and so in the end does one that stays a sum of the others. */
static bool replace_columns(const cp *d, int mode, int pass, bool was_shifted)
{
    bool any = false;
    for (int r = 0; r < cp_rank_of(d, mode); r++) {
        const bool stays_dependent =
            was_shifted && pass >= SHIFTED_PASSES && d->work->equations.root[r * d->width + r] > DEPENDENT;
        if (d->tucker->norms[r] == 0 || stays_dependent) {
            factor_seed_column(d, mode, r, pass + 1, true);
            any = true;
        }
    }
    return any;
}

/* Cholesky QR, repeated until it has met a well-conditioned Gram matrix, and shifted at a singular one (Fukaya et al.,
 * 2020). */
static void orthonormalise(const cp *d, int mode)
{
    normal_equations *e = &d->work->equations;
    row_update rows = factor_rows(d, mode);
    e->rank = rows.rank;
    rows.matrices = e->matrices;
    rows.matrix_count = 1;
    factor_find_gram(d, mode);
    for (int pass = 0; pass < MAX_PASSES; pass++) {
        factor_normalise_gram(d, mode, d->tucker->norms, e->gram);
        const double trace = normal_equations_orthogonalise(e, d->tucker->norms, 0);
        if (isinf(trace))
            normal_equations_orthogonalise(e, d->tucker->norms, SHIFT * rows.rank);
        if (replace_columns(d, mode, pass, isinf(trace))) {
            factor_find_gram(d, mode);
            continue;
        }

        factor_update(d, mode, &rows);
        if (trace < 2 * rows.rank)
            break;
        cp_reduce(d, d->work->sums, d->width * d->width, REDUCE_SUM);
    }
    row_routes_spread(d, &d->factors[mode]);
}

static void start(cp *d, int mode, const double *block)
{
    factor_load(d, mode, block, true);
    orthonormalise(d, mode);
}

static bool start_from_seed(cp *d, hbltile_diag *diag)
{
    (void)diag;
    for (int mode = 0; mode < d->order; mode++)
        start(d, mode, NULL);
    return true;
}

/* The threads' equal shares of Y's rows, in whole tiles. */
static int share_rows(const cp *d, int mode, int64_t *share)
{
    const int64_t rows = d->factors[mode].count;
    const int64_t steps = rows * tucker_columns(d, mode) * d->width / d->kernels->lanes;
    const int parts = (int)max64(1, min64(d->settings.threads, steps / PART_STEPS));
    *share = round_up(ceil_div(rows, parts), ROW_BLOCK);
    return parts;
}

/* Finds Z over the tensor's norm, and gives the sum of its squares. */
static double reduce(const cp *d, int mode, const double *y)
{
    const tucker *t = d->tucker;
    const cp_factor *f = &d->factors[mode];
    const int64_t columns = tucker_columns(d, mode), size = columns * d->width;
    const int64_t block = max64(ROW_BLOCK, BLOCK_NUMBERS / columns);
    int64_t share = 0;
    const int parts = share_rows(d, mode, &share);
#pragma omp parallel for schedule(static, 1) num_threads(parts > 1 ? d->settings.threads : 1)
    for (int part = 0; part < parts; part++) {
        double *z = memset(t->reduced + part * t->reduced_size, 0, (size_t)(size + ROW_BLOCK * d->width) * sizeof *z);
        const int64_t end = min64(f->count, (part + 1) * share);
        for (int64_t first = part * share; first < end; first += block)
            d->kernels->multiply(&(row_matrix_product){z, y + first * columns, f->rows + first * d->width, columns,
                                                       min64(block, end - first), columns, d->width, true, false});
    }
    for (int part = 1; part < parts; part++)
#pragma omp simd
        for (int64_t at = 0; at < size; at++)
            t->reduced[at] += t->reduced[part * t->reduced_size + at];
    cp_reduce(d, t->reduced, size, REDUCE_SUM);

    const double scale = 1 / sqrt(d->squared_norm);
    double squares = 0;
#pragma omp simd reduction(+ : squares)
    for (int64_t at = 0; at < size; at++) {
        t->reduced[at] *= scale;
        squares += t->reduced[at] * t->reduced[at];
    }
    return squares;
}

/* The factor becomes YZ. */
static void expand(const cp *d, int mode, const double *y)
{
    const cp_factor *f = &d->factors[mode];
    const int64_t columns = tucker_columns(d, mode);
    int64_t share = 0;
    const int parts = share_rows(d, mode, &share);
#pragma omp parallel for schedule(static, 1) num_threads(parts > 1 ? d->settings.threads : 1)
    for (int part = 0; part < parts; part++) {
        const int64_t first = min64(f->count, part * share);
        d->kernels->multiply(&(row_matrix_product){f->rows + first * d->width, y + first * columns, d->tucker->reduced,
                                                   min64(share, f->count - first), columns, columns, d->width, false,
                                                   false});
    }
    row_routes_collect(d, f, &(row_update){0});
}

/* Steps go on while they gain a fair share of what the first did. Gives the share of the tensor's squares in the core.
 */
static double update_mode(const cp *d, int mode, const double *y)
{
    double squares = reduce(d, mode, y), first_gain = 0;
    for (int step = 0; step < MAX_STEPS; step++) {
        expand(d, mode, y);
        orthonormalise(d, mode);
        const double before = squares;
        squares = reduce(d, mode, y);
        first_gain = step ? first_gain : squares - before;
        if (!(squares - before > fmax(WORTHWHILE_GAIN * first_gain, ROUNDING * squares)))
            break;
    }
    return squares;
}

/* With orthonormal factors, |X - model|^2 = |X|^2 - |core|^2. */
static bool sweep(cp *d, double *fit, hbltile_diag *diag)
{
    const tucker *t = d->tucker;
    double squares = 0;
    for (int mode = 0; mode < d->order; mode++) {
        if (t->sparse)
            sparse_projections_run(d, t->sparse, mode, t->projection);
        else if (!cp_agree(d, dense_projections_run(d, t->dense, mode, diag), diag))
            return false;
        squares = update_mode(d, mode, t->projection);
    }
    *fit = squares > 1 ? 1 : 1 - sqrt(1 - squares);
    return isfinite(*fit) || cp_broke_down(d, diag);
}

/* Any rotation of a factor, undone in the core, is the same model. This one makes the core's slices orthogonal and puts
 * the largest first, as in the higher-order SVD. */
static executor *compile_rotation(cp *d, int mode, hbltile_diag *diag)
{
    int64_t before = 1;
    for (int other = 0; other < mode; other++)
        before *= cp_rank_of(d, other);
    const int rank = cp_rank_of(d, mode);
    const int64_t columns = tucker_columns(d, mode);
    const char *source = arena_format(&d->arena,
                                      "size p = %lld; size q = %lld; size a, b, m = %d\n"
                                      "S[a,b] = G[p,a,q] * G[p,b,q]; L[m], V[a,m] = eigh(S[a,b])\n"
                                      "H[p,m,q] = G[p,a,q] * V[a,m]; output H, V",
                                      (long long)before, (long long)(columns / before), rank);
    const program *p = loopnest_parse(&d->arena, source, strlen(source), NULL, diag);
    return p ? dense_tree_compile(d, p, 0, diag) : NULL;
}

static bool rotate(cp *d, int mode, hbltile_diag *diag)
{
    tucker *t = d->tucker;
    const normal_equations *e = &d->work->equations;
    row_update rows = factor_rows(d, mode);
    double *core = t->core, *vectors = e->spoilt;
    const bool ran = executor_run(t->rotations[mode], (const void *[]){core}, (void *[]){t->spare_core, vectors}, diag);
    if (!cp_agree(d, ran, diag))
        return false;
    t->core = t->spare_core;
    t->spare_core = core;

    /* Ranks on other processors may round otherwise, and so choose other signs. */
    const int64_t size = (int64_t)rows.rank * rows.rank;
    if (d->comm) {
        comm_broadcast(d->comm, vectors, size * (int64_t)sizeof *vectors, 0);
        comm_broadcast(d->comm, t->core, tucker_columns(d, mode) * rows.rank * (int64_t)sizeof *core, 0);
    }
    memset(e->matrices, 0, (size_t)(d->width * d->width) * sizeof *e->matrices);
    for (int64_t at = 0; at < size; at++)
        e->matrices[at / rows.rank * d->width + at % rows.rank] = vectors[at];
    rows.matrices = e->matrices;
    rows.matrix_count = 1;
    factor_update(d, mode, &rows);
    return true;
}

static bool finish(cp *d, hbltile_diag *diag)
{
    const tucker *t = d->tucker;
    const int rank = cp_rank_of(d, d->order - 1);
    for (int64_t row = 0; row < tucker_columns(d, d->order - 1); row++)
        memcpy(t->core + row * rank, t->reduced + row * d->width, (size_t)rank * sizeof *t->core);
    for (int mode = 0; mode < d->order; mode++)
        if (!rotate(d, mode, diag))
            return false;
    return true;
}

static void copy_result(const cp *d, int number, double *data)
{
    if (number < d->order) {
        factor_copy_block(d, number, NULL, data);
        return;
    }
    const double norm = sqrt(d->squared_norm);
    const int64_t size = tucker_columns(d, 0) * cp_rank_of(d, 0);
    for (int64_t at = 0; at < size; at++)
        data[at] = norm * d->tucker->core[at];
}

static const cp_method tucker_method = {start, start_from_seed, sweep, NULL, finish, copy_result};

/* The rows of empty slices are not held, so the columns have to be orthonormal without them. */
static bool check_slices(const cp *d, hbltile_diag *diag)
{
    for (int mode = 0; mode < d->order; mode++) {
        double slices = (double)d->factors[mode].owned_count;
        cp_reduce(d, &slices, 1, REDUCE_SUM);
        if (cp_rank_of(d, mode) > slices)
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                             "mode %d of %s has entries in only %.0f slice%s, so its rank cannot be %d", mode + 1,
                             d->name, slices, slices == 1 ? "" : "s", cp_rank_of(d, mode));
    }
    return true;
}

static bool prepare(cp *d, const coo *entries, hbltile_diag *diag)
{
    arena *a = &d->arena;
    tucker *t = d->tucker = ARENA_NEW(a, tucker, 1);
    int64_t projection_size = 0;
    for (int mode = 0; mode < d->order; mode++) {
        const int64_t columns = saturating_add(tucker_columns(d, mode), ROW_BLOCK);
        t->reduced_size = max64(t->reduced_size, saturating_mul(columns, d->width));
        projection_size = max64(projection_size, saturating_mul(columns, d->factors[mode].count + ROW_BLOCK));
    }
    const double numbers = (double)projection_size + (double)t->reduced_size * (d->settings.threads + 2);
    if (!cp_check_room(d, "at these ranks, the tensor times all factors but one", numbers * sizeof(double), diag))
        return false;

    t->projection = PAGES_NEW(a, double, projection_size);
    t->reduced = PAGES_NEW(a, double, t->reduced_size * d->settings.threads);
    t->core = PAGES_NEW(a, double, t->reduced_size);
    t->spare_core = PAGES_NEW(a, double, t->reduced_size);
    t->norms = ARENA_NEW(a, double, d->width);
    t->rotations = ARENA_NEW(a, executor *, d->order + 1);
    for (int mode = 0; mode < d->order; mode++)
        if (!(t->rotations[mode] = compile_rotation(d, mode, diag)))
            return false;

    if (!d->dense) {
        t->sparse = sparse_projections_make(d, entries);
        return true;
    }
    t->dense = dense_projections_new(a);
    return dense_projections_make(d, t->dense, t->projection, diag);
}

bool tucker_make(cp *d, const coo *entries, hbltile_diag *diag)
{
    d->method = &tucker_method;
    return check_slices(d, diag) && cp_agree(d, prepare(d, entries, diag), diag);
}

void tucker_free(tucker *t)
{
    for (int mode = 0; t && t->rotations && t->rotations[mode]; mode++)
        executor_free(t->rotations[mode]);
    if (t)
        dense_projections_free(t->dense);
}
