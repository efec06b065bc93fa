#include "decompose/heavy_fibres.h"

#include "base/pages.h"
#include "base/random.h"
#include "decompose/factor.h"
#include "decompose/row_routes.h"
#include "decompose/wide_start.h"

#include <math.h>
#include <string.h>

enum {
    /* Of the wide start. On six knowledge graphs, more fibres crowded out the random components, which find the blocks
     * that have no heavy fibre. */
    COMPONENTS_A_FIBRE = 8,
    SAMPLED_COORDINATES = 1 << 19, /* about the most that the search looks at */
    MAX_ORDER = 32, /* beyond which the norms of a fibre and of a random component would drift too far apart */
    BUCKETS = 1 << 16,
    PARALLEL_ENTRIES = 1 << 15
};

static const double FIBRE_NOISE = 0.01; /* lets a component leave its fibre, and two on one fibre part */

/* An entry's hash is the sum of its coordinates' hashes, so that without one of them is the hash of a fibre through it.
 * Fibres are weighed in a table of buckets, where light ones that share a heavy one's bucket are only noise. */
typedef struct {
    const coo *t;
    uint64_t **of_rows, *of_entries;
    uint64_t sampled_below; /* an entry whose hash is higher is left out */
    int64_t buckets;
} fibre_hashes;

static fibre_hashes hash_entries(cp *d, const coo *t)
{
    const int64_t coordinates = saturating_mul(d->entries, d->order);
    fibre_hashes h = {t, ARENA_NEW(&d->scratch, uint64_t *, d->order), PAGES_NEW(&d->scratch, uint64_t, t->count),
                      UINT64_MAX / (uint64_t)max64(1, ceil_div(coordinates, SAMPLED_COORDINATES)),
                      min64(BUCKETS, coordinates)};
    for (int mode = 0; mode < d->order; mode++) {
        const cp_factor *f = &d->factors[mode];
        uint64_t *of_rows = h.of_rows[mode] = ARENA_NEW(&d->scratch, uint64_t, f->count);
        for (int64_t at = 0; at < f->count; at++)
            of_rows[at] = random_hash(random_hash(0, (uint64_t)mode), (uint64_t)f->ids[at]);
#pragma omp parallel for schedule(static) num_threads(d->settings.threads) if (t->count >= PARALLEL_ENTRIES)
        for (int64_t entry = 0; entry < t->count; entry++)
            h.of_entries[entry] += of_rows[t->index[mode][entry]];
    }
    return h;
}

static int64_t bucket_of(const fibre_hashes *h, int64_t entry, int mode)
{
    const uint64_t fibre = h->of_entries[entry] - h->of_rows[mode][h->t->index[mode][entry]];
    return (int64_t)((fibre >> 32) * (uint64_t)h->buckets >> 32);
}

/* For each bucket, 0 or its place from 1 among the heaviest. */
static int16_t *rank_buckets(cp *d, const fibre_hashes *h)
{
    double *squares = ARENA_NEW(&d->scratch, double, h->buckets);
    for (int64_t entry = 0; entry < h->t->count; entry++)
        for (int mode = 0; h->of_entries[entry] <= h->sampled_below && mode < d->order; mode++)
            squares[bucket_of(h, entry, mode)] += h->t->values[entry] * h->t->values[entry] / d->squared_norm;
    cp_reduce(d, squares, h->buckets, REDUCE_SUM);

    /* Equal fibres must tie, whatever the order of their sums. */
    const double tie = 1 + 1e-9;
    int16_t *places = ARENA_NEW(&d->scratch, int16_t, h->buckets);
    for (int place = 1; place <= d->sparse.fibre_count; place++) {
        int64_t heaviest = 0;
        double to_beat = 0;
        for (int64_t bucket = 0; bucket < h->buckets; bucket++)
            if (squares[bucket] > to_beat) {
                heaviest = bucket;
                to_beat = tie * squares[bucket];
            }
        if (to_beat > 0)
            places[heaviest] = (int16_t)place;
        squares[heaviest] = 0;
    }
    return places;
}

void heavy_fibres_find(cp *d, const coo *t)
{
    if (d->order > MAX_ORDER)
        return;

    const int64_t wanted = d->sparse.fibre_count = ceil_div(wide_start_rank(d), COMPONENTS_A_FIBRE);
    double **fibres = d->sparse.fibres = ARENA_NEW(&d->arena, double *, d->order);
    for (int mode = 0; mode < d->order; mode++)
        fibres[mode] = ARENA_NEW(&d->arena, double, d->factors[mode].count *wanted);

    const fibre_hashes h = hash_entries(d, t);
    const int16_t *places = rank_buckets(d, &h);
    for (int64_t entry = 0; entry < t->count; entry++)
        for (int along = 0; h.of_entries[entry] <= h.sampled_below && along < d->order; along++) {
            const int place = places[bucket_of(&h, entry, along)];
            const double value = t->values[entry];
            for (int mode = 0; place && mode < d->order; mode++)
                fibres[mode][t->index[mode][entry] * wanted + place - 1] +=
                    mode == along && !d->settings.nonnegative ? value : fabs(value);
        }
    arena_free(&d->scratch);
}

void heavy_fibres_seed(const cp *wide, int mode, arena *scratch)
{
    const cp_factor *f = &wide->factors[mode];
    const int64_t wanted = wide->sparse.fibre_count;
    double *heavy = ARENA_NEW(scratch, double, f->owned_count *wanted);
    const size_t bytes = (size_t)wanted * sizeof *heavy;
    for (int64_t at = 0; at < f->count; at++)
        memcpy(f->rows + at * wide->width, wide->sparse.fibres[mode] + at * wanted, bytes);
    row_routes_collect(wide, f, &(row_update){0});
    double *owned = f->rows + f->owned_first * wide->width;
    for (int64_t at = 0; at < f->owned_count; at++)
        memcpy(heavy + at * wanted, owned + at * wide->width, bytes);

    double *largest = memset(wide->work->largest, 0, bytes);
    for (int64_t at = 0; at < f->owned_count; at++)
        for (int r = 0; r < wanted; r++)
            largest[r] = fabs(heavy[at * wanted + r]) > largest[r] ? fabs(heavy[at * wanted + r]) : largest[r];
    cp_reduce(wide, largest, wanted, REDUCE_MAX);

    factor_load(wide, mode, NULL, !wide->settings.nonnegative);
    const double noise = FIBRE_NOISE / sqrt((double)wide->shape[mode]);
    for (int64_t at = 0; at < f->owned_count; at++)
        for (int r = 0; r < wanted; r++)
            if (largest[r] > 0)
                owned[at * wide->width + r] = noise * owned[at * wide->width + r] + heavy[at * wanted + r] / largest[r];
}
