#include "decompose/sparse_tensor.h"

#include "base/integer.h"
#include "decompose/rank_grid.h"
#include "decompose/row_routes.h"

enum { TABLE_ROWS_AN_ENTRY = 4, PARALLEL_ENTRIES = 1 << 16 };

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

void sparse_tensor_number_rows(cp *d, coo *t, int mode, span layer, const int64_t *cuts)
{
    drop_empty_slices(d, t, mode);
    if (!d->comm)
        return;

    const cp_factor *f = &d->factors[mode];
    const int64_t *used = f->ids;
    row_routes_make(d, mode, layer, cuts);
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

void sparse_tensor_count(cp *d, const coo *t)
{
    double count = (double)t->count;
    cp_reduce(d, &count, 1, REDUCE_SUM);
    d->entries = (int64_t)count;
}

double sparse_tensor_squares(const coo *t)
{
    long double sum = 0;
    for (int64_t entry = 0; entry < t->count; entry++)
        sum += (long double)t->values[entry] * t->values[entry];
    return (double)sum;
}

bool sparse_tensor_take(cp *d, coo *t, hbltile_diag *diag)
{
    const span *box = NULL;
    if (d->comm) {
        sparse_tensor_count(d, t);
        rank_grid_choose(d, d->entries);
        box = rank_grid_deal(d, t);
    }
    for (int mode = 0; mode < d->order; mode++)
        sparse_tensor_number_rows(d, t, mode, box ? box[mode] : (span){0}, NULL);
    coo_canonicalize(t, d->settings.threads);
    sparse_tensor_count(d, t);
    return cp_allocate(d, sparse_tensor_squares(t), diag);
}
