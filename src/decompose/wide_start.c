#include "decompose/wide_start.h"

#include "base/pages.h"
#include "base/stop.h"
#include "decompose/factor.h"
#include "decompose/heavy_fibres.h"

#include <math.h>

enum {
    MIN_EXTRA = 4,
    MAX_EXTRA = 64,
    SEED_BITS = 32,        /* that users set */
    SMALL_SWEEP = 3 << 20, /* multiply-adds, which take less time than reading the tensor */
    MATRICES_A_MODE = 8    /* at most, of the method and the pruning */
};

static const double EQUAL_FITS = 1e-6; /* within which rounding must not decide between tries */

int wide_start_rank(const cp *d)
{
    return d->settings.rank + (int)max64(MIN_EXTRA, min64(MAX_EXTRA, d->settings.rank));
}

static cp widened(const cp *d, double share)
{
    cp wide = *d;
    wide.settings.rank += (int)ceil(share * (wide_start_rank(d) - d->settings.rank));
    wide.kernels = row_kernels_for(&d->machine, wide.settings.rank);
    wide.width = row_kernels_width(wide.kernels, wide.settings.rank);
    return wide;
}

/* Whether the wide factors and plan fit in half the memory, beside the decomposition's own. */
static bool has_room(const cp *d, const cp *wide)
{
    const mttkrp_candidates *c = &d->sparse.candidates;
    double rows = (double)wide->width * (MATRICES_A_MODE * d->order + 3 * d->settings.threads), plan_bytes = 0;
    for (int mode = 0; mode < d->order; mode++)
        rows += (double)d->factors[mode].count * (1 + d->settings.nonnegative);
    if (c->count) {
        rows += (double)(c->plans[c->chosen].kept_rows + c->plans[c->chosen].private_rows);
        plan_bytes = (double)c->plans[c->chosen].bytes;
    }
    return plan_bytes + rows * (double)(wide->width + d->width) * sizeof(double) < (double)d->machine.memory_bytes / 2;
}

static void allocate(cp *d, const wide_method *method, cp *wide)
{
    arena *a = &d->scratch;
    wide->factors = ARENA_COPY(a, d->factors, d->order);
    for (cp_factor *f = wide->factors; f < wide->factors + d->order; f++)
        f->rows = PAGES_NEW(a, double, f->count * wide->width);
    wide->work = factor_work_new(a, wide);
    method->allocate(a, d, wide);
}

/* The multiply-adds of a wide sweep, roughly. */
static double work_of_sweep(const cp *d)
{
    const double rank = wide_start_rank(d);
    double rows = 0;
    for (int mode = 0; mode < d->order; mode++)
        rows += (double)d->factors[mode].owned_count;
    cp_reduce(d, &rows, 1, REDUCE_SUM);
    return ((double)d->entries * d->order + rows * rank) * rank;
}

/* `mixing` turns the wide rows into those that are kept. A column that is left with nothing starts again. */
static void keep_columns(cp *kept, const cp *wide, int mode, const double *mixing)
{
    const cp_factor *f = &kept->factors[mode];
    row_update mixed = factor_rows(wide, mode);
    mixed.matrices = mixing;
    mixed.matrix_count = 1;
    factor_update(wide, mode, &mixed);
    for (int64_t at = f->owned_first; at < f->owned_first + f->owned_count; at++)
        for (int r = 0; r < kept->settings.rank; r++) {
            const double x = mixed.rows[at * wide->width + r];
            f->rows[at * kept->width + r] = kept->settings.nonnegative ? fabs(x) : x;
        }

    cp_reduce(wide, wide->work->sums, wide->width * wide->width, REDUCE_SUM);
    for (int r = 0; r < kept->settings.rank; r++)
        if (!(wide->work->sums[r * wide->width + r] > 0))
            factor_seed_column(kept, mode, r, 1, !kept->settings.nonnegative);
}

static void seed_factors(cp *d, const wide_method *method, cp *seeded)
{
    for (int mode = 0; mode < d->order; mode++) {
        if (d->sparse.fibres && seeded != d)
            heavy_fibres_seed(seeded, mode, &d->scratch);
        else
            factor_load(seeded, mode, NULL, !d->settings.nonnegative);
        method->start_from_rows(seeded, mode);
    }
}

static void prune(cp *d, const wide_method *method, const cp *wide, cp *kept)
{
    const double *mixings = pruning_choose(&d->scratch, wide, method->model(wide), kept->settings.rank);
    for (int mode = 0; mode < d->order; mode++) {
        keep_columns(kept, wide, mode, mixings + mode * wide->width * wide->width);
        method->start_from_rows(kept, mode);
    }
}

/* Takes a seeded wide decomposition to the end of the last stage. */
static bool run_stages(cp *d, const wide_method *method, const wide_stage *stages, cp *wide, double *fit,
                       hbltile_diag *diag)
{
    int sweeps = 0, done = 0;
    for (const wide_stage *s = stages; s->sweeps; s++)
        sweeps += s->sweeps;
    for (const wide_stage *s = stages; s->sweeps; s++) {
        if (s != stages) {
            cp next = widened(d, s->share);
            allocate(d, method, &next);
            prune(d, method, wide, &next);
            *wide = next;
        }
        for (const int end = done + s->sweeps; done < end; done++)
            if (!cp_agree(d, stop_check(diag), diag) || !method->sweep(wide, done / (sweeps - 1.0), fit, diag))
                return false;
    }
    return true;
}

bool wide_start(cp *d, const wide_method *method, hbltile_diag *diag)
{
    cp best = widened(d, 1);
    if (cp_any_rank(d, !has_room(d, &best))) {
        seed_factors(d, method, d);
        return true;
    }

    const double affordable = SMALL_SWEEP / work_of_sweep(d);
    const int tries = (int)fmax(1, fmin(method->most_tries, affordable));
    double best_fit = 0;
    for (int try = 0; try < tries; try++) {
        cp wide = widened(d, 1);
        wide.settings.seed += (uint64_t)try << SEED_BITS;
        allocate(d, method, &wide);
        seed_factors(d, method, &wide);
        double fit = 0;
        if (!run_stages(d, method, affordable > 1 ? method->slow : method->quick, &wide, &fit, diag))
            return false;
        if (try == 0 || fit > best_fit + EQUAL_FITS) {
            best = wide;
            best_fit = fit;
        }
    }
    prune(d, method, &best, d);
    arena_free(&d->scratch);
    return true;
}
