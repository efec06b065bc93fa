#include "decompose/row_routes.h"

#include "decompose/rank_grid.h"
#include "decompose/wide_start.h"

#include <stdlib.h>
#include <string.h>

/* Borrowed rows are those held that others own, in order. Messages have no padding. */
typedef struct row_routes {
    int64_t *borrowed_starts, *lent_starts; /* by rank */
    int64_t *lent;                          /* places among the rows */
    double *borrowed_rows, *lent_rows;
} row_routes;

static int by_value(const void *x, const void *y)
{
    const int64_t a = *(const int64_t *)x, b = *(const int64_t *)y;
    return (a > b) - (a < b);
}

/* Finds the factor's block, and how many of its ids lie in each other rank's. */
static int64_t *cut_blocks(cp *d, int mode, span layer, const int64_t *cuts)
{
    cp_factor *f = &d->factors[mode];
    const int own = rank_grid_layer(d, d->comm->rank, mode), members = d->comm->size / d->grid[mode];
    int64_t *starts = ARENA_NEW(&d->arena, int64_t, d->comm->size + 1), at = 0;
    for (int r = 0, member = 0; r < d->comm->size; r++) {
        starts[r + 1] = starts[r];
        if (rank_grid_layer(d, r, mode) != own)
            continue;
        const int64_t first = cuts ? cuts[member] : layer.first + comm_even_start(layer.count, members, member);
        member++;
        const int64_t end = cuts ? cuts[member] : layer.first + comm_even_start(layer.count, members, member);
        const int64_t before = at;
        while (at < f->count && f->ids[at] < end)
            at++;
        if (r != d->comm->rank) {
            starts[r + 1] += at - before;
            continue;
        }
        f->block_first = first;
        f->block_end = end;
        f->owned_first = before;
        f->owned_count = at - before;
    }
    return starts;
}

/* Adds the lent ids to those that are owned, and turns them into places. */
static void hold_lent_rows(cp *d, cp_factor *f, int64_t *lent, int64_t lent_count)
{
    const int64_t used_end = f->owned_first + f->owned_count;
    int64_t *ids = ARENA_NEW(&d->scratch, int64_t, f->count + lent_count), *owned = ids + f->owned_first, kept = 0;
    memcpy(ids, f->ids, (size_t)used_end * sizeof *ids);
    memcpy(ids + used_end, lent, (size_t)lent_count * sizeof *ids);
    qsort(owned, (size_t)(f->owned_count + lent_count), sizeof *ids, by_value);
    for (int64_t at = 0; at < f->owned_count + lent_count; at++)
        if (!kept || owned[at] != owned[kept - 1])
            owned[kept++] = owned[at];
    memcpy(owned + kept, f->ids + used_end, (size_t)(f->count - used_end) * sizeof *ids);
    for (int64_t k = 0; k < lent_count; k++)
        lent[k] = (const int64_t *)bsearch(&lent[k], owned, (size_t)kept, sizeof *ids, by_value) - ids;
    f->count += kept - f->owned_count;
    f->owned_count = kept;
    f->ids = ARENA_COPY(&d->arena, ids, f->count);
}

static int64_t place_of_borrowed(const cp_factor *f, int64_t k)
{
    return k < f->owned_first ? k : k + f->owned_count;
}

void row_routes_make(cp *d, int mode, span layer, const int64_t *cuts)
{
    cp_factor *f = &d->factors[mode];
    row_routes *routes = f->routes = ARENA_NEW(&d->arena, row_routes, 1);
    routes->borrowed_starts = cut_blocks(d, mode, layer, cuts);
    routes->lent_starts = rank_grid_received_starts(d, routes->borrowed_starts);
    const int64_t borrowed_count = f->count - f->owned_count, lent_count = routes->lent_starts[d->comm->size];
    int64_t *borrowed = ARENA_NEW(&d->scratch, int64_t, borrowed_count);
    for (int64_t k = 0; k < borrowed_count; k++)
        borrowed[k] = f->ids[place_of_borrowed(f, k)];
    routes->lent = ARENA_NEW(&d->arena, int64_t, lent_count);
    comm_all_to_all(d->comm, borrowed, routes->borrowed_starts, routes->lent, routes->lent_starts, sizeof *borrowed);
    hold_lent_rows(d, f, routes->lent, lent_count);
    routes->borrowed_rows = ARENA_NEW(&d->arena, double, borrowed_count *wide_start_rank(d));
    routes->lent_rows = ARENA_NEW(&d->arena, double, lent_count *wide_start_rank(d));
    arena_free(&d->scratch);
}

static void add_row(double *to, const double *from, int rank)
{
#pragma omp simd
    for (int r = 0; r < rank; r++)
        to[r] += from[r];
}

void row_routes_collect(const cp *d, const cp_factor *f, const row_update *update)
{
    const row_routes *routes = f->routes;
    if (!routes)
        return;
    const int rank = d->settings.rank;
    const int64_t row_bytes = rank * (int64_t)sizeof(double);
    for (int64_t k = 0; k < f->count - f->owned_count; k++) {
        const int64_t at = place_of_borrowed(f, k) * d->width;
        double *row = memcpy(routes->borrowed_rows + k * rank, f->rows + at, (size_t)row_bytes);
        for (int a = 0; a < update->addend_count; a++)
            add_row(row, update->addends + a * update->addend_stride + at, rank);
    }
    comm_all_to_all(d->comm, routes->borrowed_rows, routes->borrowed_starts, routes->lent_rows, routes->lent_starts,
                    row_bytes);
    for (int64_t k = 0; k < routes->lent_starts[d->comm->size]; k++)
        add_row(f->rows + routes->lent[k] * d->width, routes->lent_rows + k * rank, rank);
}

void row_routes_spread(const cp *d, const cp_factor *f)
{
    const row_routes *routes = f->routes;
    if (!routes)
        return;
    const int rank = d->settings.rank;
    const int64_t row_bytes = rank * (int64_t)sizeof(double);
    for (int64_t k = 0; k < routes->lent_starts[d->comm->size]; k++)
        memcpy(routes->lent_rows + k * rank, f->rows + routes->lent[k] * d->width, (size_t)row_bytes);
    comm_all_to_all(d->comm, routes->lent_rows, routes->lent_starts, routes->borrowed_rows, routes->borrowed_starts,
                    row_bytes);
    for (int64_t k = 0; k < f->count - f->owned_count; k++)
        memcpy(f->rows + place_of_borrowed(f, k) * d->width, routes->borrowed_rows + k * rank, (size_t)row_bytes);
}
