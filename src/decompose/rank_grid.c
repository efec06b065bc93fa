#include "decompose/rank_grid.h"

#include "base/integer.h"

#include <string.h>

void rank_grid_choose(cp *d, int64_t most_rows)
{
    d->grid = ARENA_NEW(&d->arena, int, d->order);
    for (int mode = 0; mode < d->order; mode++)
        d->grid[mode] = 1;
    /* A rank trades the rows of its layers, so each prime factor, the largest first, cuts the thickest. */
    for (int left = d->comm->size; left > 1;) {
        int prime = left, thickest = 0;
        for (int divisor = 2; divisor <= prime / divisor;)
            if (prime % divisor)
                divisor++;
            else
                prime /= divisor;
        for (int mode = 1; mode < d->order; mode++)
            if (min64(d->shape[mode], most_rows) / d->grid[mode] >
                min64(d->shape[thickest], most_rows) / d->grid[thickest])
                thickest = mode;
        d->grid[thickest] *= prime;
        left /= prime;
    }
}

int rank_grid_layer(const cp *d, int rank, int mode)
{
    for (int later = d->order - 1; later > mode; later--)
        rank /= d->grid[later];
    return rank % d->grid[mode];
}

division rank_grid_layout(const cp *d)
{
    division layout = {.ranks = d->comm->size};
    for (int mode = 0, stride = layout.ranks; mode < d->order; mode++)
        if (d->grid[mode] > 1)
            layout.cuts[layout.cut_count++] = (cut){mode, d->grid[mode], stride /= d->grid[mode]};
    return layout;
}

span *rank_grid_box(cp *d)
{
    const division layout = rank_grid_layout(d);
    span *box = ARENA_NEW(&d->arena, span, d->order);
    for (int mode = 0; mode < d->order; mode++)
        box[mode] = division_span(&layout, mode, d->shape[mode], d->comm->rank);
    return box;
}

static int64_t count_below(const int32_t *index, const int64_t *sorted, int64_t count, int64_t limit)
{
    int64_t low = 0, high = count;
    while (low < high) {
        const int64_t middle = low + (high - low) / 2;
        if (index[sorted[middle]] < limit)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Where each layer starts, and the last ends. All starts are found at once, bit by bit, from the ranks' counts. */
static int64_t *cut_layers(cp *d, const coo *t, int mode, int64_t *sorted)
{
    const int layers = d->grid[mode];
    int64_t *starts = ARENA_NEW(&d->scratch, int64_t, layers + 1);
    double *below = ARENA_NEW(&d->scratch, double, layers);
    starts[layers] = d->shape[mode];
    if (layers == 1)
        return starts;
    double entries = (double)t->count;
    cp_reduce(d, &entries, 1, REDUCE_SUM);
    coo_sort(t, &mode, 1, sorted, NULL, d->settings.threads);
    for (int64_t step = INT64_C(1) << (63 - __builtin_clzll((uint64_t)d->shape[mode])); step; step /= 2) {
        for (int layer = 1; layer < layers; layer++)
            below[layer] = (double)count_below(t->index[mode], sorted, t->count, starts[layer] + step);
        cp_reduce(d, below + 1, layers - 1, REDUCE_SUM);
        for (int layer = 1; layer < layers; layer++)
            if (starts[layer] + step <= d->shape[mode] && below[layer] <= entries * layer / layers)
                starts[layer] += step;
    }
    return starts;
}

static int layer_of(const int64_t *starts, int layers, int64_t coordinate)
{
    int low = 0, high = layers;
    while (high - low > 1) {
        const int middle = (low + high) / 2;
        *(starts[middle] <= coordinate ? &low : &high) = middle;
    }
    return low;
}

/* Turns each entry's rank into its place in the messages, and gives where those start. */
static int64_t *order_by_rank(cp *d, int64_t *places, int64_t count)
{
    int64_t *starts = ARENA_NEW(&d->scratch, int64_t, d->comm->size + 2);
    for (int64_t entry = 0; entry < count; entry++)
        starts[places[entry] + 2]++;
    for (int r = 1; r <= d->comm->size; r++)
        starts[r + 1] += starts[r];
    for (int64_t entry = 0; entry < count; entry++)
        places[entry] = starts[places[entry] + 1]++;
    return starts;
}

static coo trade_entries(cp *d, arena *a, const coo *t, int64_t *places)
{
    const int64_t *sent = order_by_rank(d, places, t->count), *received = rank_grid_received_starts(d, sent);
    const coo mine = coo_new(a, t->order, t->shape, received[d->comm->size]);
    double *values = ARENA_NEW(&d->scratch, double, t->count);
    int32_t *index = ARENA_NEW(&d->scratch, int32_t, t->count);
    for (int mode = 0; mode < t->order; mode++) {
        for (int64_t entry = 0; entry < t->count; entry++)
            index[places[entry]] = t->index[mode][entry];
        comm_all_to_all(d->comm, index, sent, mine.index[mode], received, sizeof *index);
    }
    for (int64_t entry = 0; entry < t->count; entry++)
        values[places[entry]] = t->values[entry];
    comm_all_to_all(d->comm, values, sent, mine.values, received, sizeof *values);
    return mine;
}

span *rank_grid_deal(cp *d, coo *t)
{
    span *box = ARENA_NEW(&d->arena, span, d->order);
    int64_t *ranks = ARENA_NEW(&d->scratch, int64_t, t->count), *sorted = ARENA_NEW(&d->scratch, int64_t, t->count);
    for (int mode = 0; mode < d->order; mode++) {
        const int64_t *starts = cut_layers(d, t, mode, sorted);
        const int layers = d->grid[mode], own = rank_grid_layer(d, d->comm->rank, mode);
        box[mode] = (span){starts[own], 1, starts[own + 1] - starts[own]};
        for (int64_t entry = 0; layers > 1 && entry < t->count; entry++)
            ranks[entry] = ranks[entry] * layers + layer_of(starts, layers, t->index[mode][entry]);
    }
    *t = trade_entries(d, &d->plan_arena, t, ranks);
    arena_free(&d->tensor_arena);
    d->tensor_arena = d->plan_arena;
    d->plan_arena = (arena){0};
    arena_free(&d->scratch);
    return box;
}

coo rank_grid_deal_slices(cp *d, arena *a, const coo *t, int mode, int64_t *cuts)
{
    const int size = d->comm->size;
    d->grid = ARENA_NEW(&d->arena, int, d->order);
    for (int other = 0; other < d->order; other++)
        d->grid[other] = other == mode ? size : 1;
    int64_t *ranks = ARENA_NEW(&d->scratch, int64_t, t->count);
    memcpy(cuts, cut_layers(d, t, mode, ranks), (size_t)(size + 1) * sizeof *cuts);
    d->grid[mode] = 1;

    for (int64_t entry = 0; entry < t->count; entry++)
        ranks[entry] = layer_of(cuts, size, t->index[mode][entry]);
    const coo mine = trade_entries(d, a, t, ranks);
    arena_free(&d->scratch);
    return mine;
}

int64_t *rank_grid_received_starts(cp *d, const int64_t *sent_starts)
{
    const int size = d->comm->size;
    int64_t *each = ARENA_NEW(&d->scratch, int64_t, size + 1), *counts = ARENA_NEW(&d->scratch, int64_t, size);
    int64_t *starts = ARENA_NEW(&d->arena, int64_t, size + 1);
    for (int r = 0; r < size; r++) {
        each[r + 1] = r + 1;
        counts[r] = sent_starts[r + 1] - sent_starts[r];
    }
    comm_all_to_all(d->comm, counts, each, starts + 1, each, sizeof *counts);
    for (int r = 0; r < size; r++)
        starts[r + 1] += starts[r];
    return starts;
}
