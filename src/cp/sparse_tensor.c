#include "cp/sparse_tensor.h"

#include "base/integer.h"
#include "base/stop.h"
#include "cp/als.h"
#include "cp/rank_grid.h"
#include "cp/row_routes.h"

#include <math.h>

enum { TABLE_ROWS_AN_ENTRY = 4, PARALLEL_ENTRIES = 1 << 16, LEAST_ROUNDS = 3 };

#define TRIAL_SECONDS 0.1 /* for each candidate */
#define TURN_SECONDS 0.002

static void renumber(const cp *d, int32_t *index, int64_t count, const int32_t *numbers)
{
#pragma omp parallel for schedule(static) num_threads(d->settings.threads) if (count >= PARALLEL_ENTRIES)
    for (int64_t entry = 0; entry < count; entry++)
        index[entry] = numbers[index[entry]];
}

/* Both of these number the slices that have entries, and list their coordinates in `ids`. */
static int64_t number_by_table(cp *d, const coo *t, int mode, int64_t *ids)
{
    int32_t *numbers = ARENA_NEW(&d->scratch, int32_t, t->shape[mode]), count = 0;
    for (int64_t entry = 0; entry < t->count; entry++)
        numbers[t->index[mode][entry]] = 1;
    for (int64_t id = 0; id < t->shape[mode]; id++)
        if (numbers[id]) {
            ids[count] = id;
            numbers[id] = count++;
        }
    if (count < t->shape[mode])
        renumber(d, t->index[mode], t->count, numbers);
    return count;
}

static int64_t number_by_sorting(cp *d, const coo *t, int mode, int64_t *ids)
{
    int64_t *sorted = ARENA_NEW(&d->scratch, int64_t, t->count), count = 0;
    coo_sort(t, &mode, 1, sorted, NULL, d->settings.threads);
    for (int64_t at = 0; at < t->count; at++) {
        int32_t *coordinate = &t->index[mode][sorted[at]];
        if (!count || ids[count - 1] != *coordinate)
            ids[count++] = *coordinate;
        *coordinate = (int32_t)(count - 1);
    }
    return count;
}

static void drop_empty_slices(cp *d, coo *t, int mode)
{
    cp_factor *f = &d->factors[mode];
    int64_t *ids = ARENA_NEW(&d->scratch, int64_t, min64(t->count, t->shape[mode]));
    const bool short_mode = t->shape[mode] / TABLE_ROWS_AN_ENTRY <= t->count;
    f->count = f->owned_count = t->shape[mode] = (short_mode ? number_by_table : number_by_sorting)(d, t, mode, ids);
    f->ids = ARENA_COPY(&d->arena, ids, f->count);
    arena_free(&d->scratch);
}

static void share_rows(cp *d, coo *t, int mode, span layer)
{
    const cp_factor *f = &d->factors[mode];
    const int64_t *used = f->ids;
    row_routes_make(d, mode, layer);
    int32_t *places = ARENA_NEW(&d->scratch, int32_t, t->shape[mode]);
    for (int32_t k = 0, place = 0; k < t->shape[mode]; k++) {
        while (f->ids[place] != used[k])
            place++;
        places[k] = place;
    }
    renumber(d, t->index[mode], t->count, places);
    t->shape[mode] = f->count;
    arena_free(&d->scratch);
}

static void count_entries(cp *d, const coo *t)
{
    double count = (double)t->count;
    cp_reduce(d, &count, 1, REDUCE_SUM);
    d->entries = (int64_t)count;
}

static double sum_of_squares(const coo *t)
{
    long double sum = 0;
    for (int64_t entry = 0; entry < t->count; entry++)
        sum += (long double)t->values[entry] * t->values[entry];
    return (double)sum;
}

static mttkrp *build(cp *d, const coo *t, const mttkrp_model *model, int candidate)
{
    double **factors = ARENA_NEW(&d->plan_arena, double *, d->order);
    for (int mode = 0; mode < d->order; mode++)
        factors[mode] = d->factors[mode].rows;
    const mttkrp_plan *plan = &d->sparse.candidates.plans[candidate];
    mttkrp *run = mttkrp_build(&d->plan_arena, &d->scratch, t, model, plan, d->kernels, factors);
    d->sparse.measured_bytes[candidate] = mttkrp_bytes(run);
    return run;
}

/* Each gets the best of its sweeps. They take turns, since a machine's speed drifts. */
static bool time_in_turns(cp *d, mttkrp *const *runs, int first, int end, hbltile_diag *diag)
{
    for (int mode = 0; mode < d->order; mode++)
        als_start(d, mode, NULL);
    const double began = cp_clock();
    for (int round = 0; round < LEAST_ROUNDS || cp_clock() - began < TRIAL_SECONDS * (end - first); round++)
        for (int candidate = first; candidate < end; candidate++) {
            double *best = &d->sparse.measured_seconds[candidate], start = cp_clock(), fit;
            d->sparse.run = runs[candidate];
            for (const double turn = start; d->sparse.run && start - turn < TURN_SECONDS; start = cp_clock()) {
                if (!stop_check(diag) || !als_sweep(d, &fit, diag))
                    return false;
                *best = fmin(*best > 0 ? *best : INFINITY, cp_clock() - start);
            }
        }
    return true;
}

/* As many at once as the limit on memory allows. */
static bool try_candidates(cp *d, const coo *t, const mttkrp_model *model, hbltile_diag *diag)
{
    const mttkrp_candidates *c = &d->sparse.candidates;
    mttkrp **runs = ARENA_NEW(&d->arena, mttkrp *, c->count);
    for (int first = 0, end = 0; first < c->count; first = end) {
        for (int64_t bytes = 0; end < c->count; end++) {
            if (c->plans[end].optional_bytes > d->settings.memory_bytes)
                continue;
            if (bytes && bytes + c->plans[end].bytes > d->settings.memory_bytes)
                break;
            bytes += c->plans[end].bytes;
            runs[end] = build(d, t, model, end);
        }
        if (!time_in_turns(d, runs, first, end, diag))
            return false;
        arena_free(&d->plan_arena);
    }
    return true;
}

static bool plan(cp *d, const coo *t, hbltile_diag *diag)
{
    cp_sparse_part *s = &d->sparse;
    const mttkrp_model model = mttkrp_model_of(&d->arena, t, &d->machine, d->settings.rank, d->settings.threads);
    s->candidates = mttkrp_candidates_of(&d->arena, &model, d->settings.memory_bytes);
    s->measured_seconds = ARENA_NEW(&d->arena, double, s->candidates.count);
    s->measured_bytes = ARENA_NEW(&d->arena, int64_t, s->candidates.count);
    /* Ranks have different candidates, so they could not try them in step. */
    if (d->settings.explain && !d->comm && !try_candidates(d, t, &model, diag))
        return false;
    s->run = build(d, t, &model, s->candidates.chosen);
    if (!mttkrp_shares_tensor(&s->candidates.plans[s->candidates.chosen]))
        arena_free(&d->tensor_arena);
    return true;
}

bool sparse_tensor_take(cp *d, coo *t, hbltile_diag *diag)
{
    const span *box = NULL;
    if (d->comm) {
        count_entries(d, t);
        rank_grid_choose(d, d->entries);
        box = rank_grid_deal(d, t);
    }
    for (int mode = 0; mode < d->order; mode++) {
        drop_empty_slices(d, t, mode);
        if (box)
            share_rows(d, t, mode, box[mode]);
    }
    coo_canonicalize(t, d->settings.threads);
    count_entries(d, t);
    return cp_allocate(d, sum_of_squares(t), diag) && (!t->count || plan(d, t, diag));
}
