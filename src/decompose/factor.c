#include "decompose/factor.h"

#include "base/pages.h"
#include "base/random.h"

#include <math.h>
#include <string.h>

enum {
    PART_STEPS = 1 << 14,   /* vector multiply-adds that are worth a thread */
    FULL_SPREAD_MODES = 256 /* the highest order whose seeded start takes all of (0, 1] */
};

static int64_t sums_size(const cp *d)
{
    return (d->width + 1) * d->width;
}

factor_work *factor_work_new(arena *a, const cp *d)
{
    factor_work *w = ARENA_NEW(a, factor_work, 1);
    w->equations = normal_equations_new(a, d->kernels, d->settings.rank);
    w->sums = PAGES_NEW(a, double, sums_size(d) * d->settings.threads);
    w->scratch = PAGES_NEW(a, double, d->width * 3 * ROW_BLOCK * d->settings.threads);
    w->largest = ARENA_NEW(a, double, d->width);
    return w;
}

row_update factor_rows(const cp *d, int mode)
{
    return (row_update){.rank = cp_rank_of(d, mode), .width = d->width, .rows = d->factors[mode].rows};
}

void factor_update(const cp *d, int mode, const row_update *update)
{
    const factor_work *w = d->work;
    const cp_factor *f = &d->factors[mode];
    const int64_t size = sums_size(d), steps = f->owned_count * d->width * d->width / d->kernels->lanes;
    const int parts = (int)max64(1, min64(d->settings.threads, steps / PART_STEPS));
    const int64_t share = round_up(ceil_div(f->owned_count, parts), ROW_BLOCK), end = f->owned_first + f->owned_count;
#pragma omp parallel for schedule(static, 1) num_threads(parts > 1 ? d->settings.threads : 1)
    for (int part = 0; part < parts; part++) {
        const int64_t first = f->owned_first + part * share;
        double *sums = memset(w->sums + part * size, 0, (size_t)size * sizeof *sums);
        d->kernels->update(update, first, min64(first + share, end), sums,
                           w->scratch + d->width * 3 * ROW_BLOCK * part);
    }
    for (int part = 1; part < parts; part++)
#pragma omp simd
        for (int64_t at = 0; at < size; at++)
            w->sums[at] += w->sums[part * size + at];
}

void factor_find_gram(const cp *d, int mode)
{
    const row_update rows = factor_rows(d, mode);
    factor_update(d, mode, &rows);
    cp_reduce(d, d->work->sums, d->width * d->width, REDUCE_SUM);
}

void factor_normalise_gram(const cp *d, int mode, double *norms, double *gram)
{
    const int64_t width = d->width, rank = cp_rank_of(d, mode);
    const double *sums = d->work->sums;
    double *inverse = d->work->scratch;
    for (int r = 0; r < rank; r++) {
        norms[r] = sqrt(sums[r * width + r]);
        inverse[r] = norms[r] > 0 ? 1 / norms[r] : 0;
    }
    for (int i = 0; i < rank; i++) {
        for (int j = 0; j < i; j++)
            gram[i * width + j] = gram[j * width + i] = sums[j * width + i] * inverse[i] * inverse[j];
        gram[i * width + i] = 1;
    }
}

void factor_later_products(const cp *d, const double *grams, double *later)
{
    const int64_t size = d->width * d->width;
    for (int64_t at = 0; at < size; at++)
        later[(d->order - 1) * size + at] = 1;
    for (int64_t first = (d->order - 1) * size; first > 0; first -= size)
#pragma omp simd
        for (int64_t at = first; at < first + size; at++)
            later[at - size] = later[at] * grams[at];
}

void factor_find_largest(const cp *d, int mode, const double *rows, int64_t count, int64_t stride)
{
    const int rank = cp_rank_of(d, mode);
    double *largest = memset(d->work->largest, 0, (size_t)d->width * sizeof *largest);
    for (const double *row = rows; row < rows + count * stride; row += stride)
        for (int r = 0; r < rank; r++)
            largest[r] = fabs(row[r]) > largest[r] ? fabs(row[r]) : largest[r];
    cp_reduce(d, largest, rank, REDUCE_MAX);
    for (int r = 0; r < rank; r++)
        largest[r] = largest[r] > 0 ? largest[r] : 1;
}

void factor_divide_by_largest(const cp *d, int mode, double *to, const double *row)
{
    const int rank = cp_rank_of(d, mode);
    for (int r = 0; r < rank; r++)
        to[r] = row[r] / d->work->largest[r];
}

/* An element depends only on the seed and on where it is, so that all plans and numbers of ranks start alike. At
 * a high order the magnitudes stay near 1, since a product of one from each mode would underflow. */
static void seed_columns(const cp *d, int mode, int first, int end, int draw, bool with_signs)
{
    const cp_factor *f = &d->factors[mode];
    const double spread = fmin(1, (double)FULL_SPREAD_MODES / d->order), signs[] = {1, with_signs ? -1 : 1};
    uint64_t of_mode = d->settings.seed;
    of_mode = random_bits(&of_mode) + (uint64_t)mode + (uint64_t)draw * COO_MAX_ORDER;
    of_mode = random_bits(&of_mode);
#pragma omp parallel for schedule(static)                                                                              \
    num_threads(d->settings.threads) if (f->owned_count * (end - first) > PART_STEPS)
    for (int64_t at = f->owned_first; at < f->owned_first + f->owned_count; at++) {
        uint64_t state = of_mode + (uint64_t)f->ids[at];
        state = random_bits(&state);
        random_skip(&state, (uint64_t)first);
        for (int r = first; r < end; r++) {
            const uint64_t bits = random_bits(&state);
            f->rows[at * d->width + r] = signs[bits & 1] * (1 - spread * (double)(bits >> 11) * 0x1p-53);
        }
    }
}

void factor_seed_column(const cp *d, int mode, int column, int draw, bool with_signs)
{
    seed_columns(d, mode, column, column + 1, draw, with_signs);
}

void factor_load(const cp *d, int mode, const double *block, bool with_signs)
{
    const cp_factor *f = &d->factors[mode];
    const int rank = cp_rank_of(d, mode);
    if (!block) {
        seed_columns(d, mode, 0, rank, 0, with_signs);
        return;
    }

    factor_find_largest(d, mode, block, f->block_end - f->block_first, rank);
    for (int64_t at = f->owned_first; at < f->owned_first + f->owned_count; at++)
        factor_divide_by_largest(d, mode, f->rows + at * d->width, block + (f->ids[at] - f->block_first) * rank);
}

void factor_copy_block(const cp *d, int mode, const double *norms, double *block)
{
    const cp_factor *f = &d->factors[mode];
    const int rank = cp_rank_of(d, mode);
    memset(block, 0, (size_t)((f->block_end - f->block_first) * rank) * sizeof *block);
    for (int64_t at = f->owned_first; at < f->owned_first + f->owned_count; at++)
        for (int r = 0; r < rank; r++)
            if (!norms || norms[r] > 0)
                block[(f->ids[at] - f->block_first) * rank + r] = f->rows[at * d->width + r] / (norms ? norms[r] : 1);
}
