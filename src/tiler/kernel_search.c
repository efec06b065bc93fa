/* From the inside out: for each layout and packing, the register tiles with the fastest arithmetic; for those, cache
 * blocks seeded by the dual LP; and for the most promising, a descent on blocks, loop order and thread grid together.
 */
#include "tiler/kernel_search.h"

#include "hbl/dual_tile.h"
#include "tiler/kernel_cost.h"
#include "tiler/kernel_layout.h"

#include <math.h>
#include <stdlib.h>

enum {
    TILES_KEPT = 3,
    REFINED = 12,
    MAX_ROUNDS = 4,
    MAX_ROWS = 16,
    MAX_COLUMNS = 12,
    MAX_BLOCK_ENTRIES = 16384,
    MAX_RUN_ENTRIES = 512,
    MAX_STEPS = 4096,            /* into one accumulator, so that f32 sums do not stall */
    MAX_PANEL_BYTES = 4 << 20,   /* for each thread */
    MAX_PARTIAL_BYTES = 24 << 20 /* or a tenth of the operands */
};
#define HOPELESS 2.5 /* times the best arithmetic */

typedef struct {
    kernel_plan plan;
    const layout_cost *layout;
    double seconds;
} candidate;

typedef struct {
    arena *arena;
    int64_t dual_tile[NEST_MAX_LOOPS];
    int count;
    candidate *candidates;
} search;

static bool workspace_is_modest(const kernel_plan *k, const layout_cost *layout)
{
    const kernel_shape *s = k->shape;
    int64_t panels = 0, operands = 0;
    for (int i = 0; i < layout->access_count; i++) {
        const operand_access *a = &layout->accesses[i];
        const array *stored = s->nest->references[s->operands[a->operand].buffer].value->array;
        operands = saturating_add(operands, array_elements(stored) * dtype_bytes(stored->type));
        if (a->packed != BUNDLE_COUNT)
            panels += k->bundles[a->packed].block * kernel_panel_stride(k, a->packed) * dtype_bytes(s->type);
    }
    return panels <= MAX_PANEL_BYTES &&
           (k->grid.parts[BUNDLE_SUM] == 1 || saturating_mul(k->grid.parts[BUNDLE_SUM] - 1, kernel_partial_bytes(k)) <=
                                                  max64(MAX_PARTIAL_BYTES, operands / 10));
}

static const time_model *timing_of(const kernel_plan *k)
{
    return k->machine->timing ? k->machine->timing : &time_model_default;
}

static double seconds_of(const kernel_plan *k, const layout_cost *layout)
{
    work done = kernel_work(k, layout);
    return time_model_seconds(timing_of(k), &done) * (workspace_is_modest(k, layout) ? 1 : 1e6);
}

static bool improve(candidate *best, const kernel_plan *tried)
{
    double seconds = seconds_of(tried, best->layout);
    if (seconds >= best->seconds * (1 - 1e-5))
        return false;
    best->plan = *tried;
    best->seconds = seconds;
    return true;
}

static int64_t even_share(int64_t total, int64_t most)
{
    return ceil_div(total, ceil_div(total, max64(most, 1)));
}

/* Sets a bundle's cache block to at most about so many points, cutting a thread's part evenly. A block of the sum is
 * several runs of its innermost loop, or a piece of one. */
static void set_block(kernel_plan *k, bundle_kind kind, double points)
{
    bundle *b = &k->bundles[kind];
    int64_t most = MAX_BLOCK_ENTRIES / b->entries;
    if (kind == BUNDLE_SUM) {
        int64_t width = k->vector == BUNDLE_SUM ? k->lanes * k->unroll : 1;
        points = fmax(fmin(points, (double)(MAX_STEPS * width)), (double)width);
        int64_t parts = b->outer == 1 ? k->grid.parts[kind] : 1;
        int64_t even = even_share(ceil_div(b->inner, parts), (int64_t)points);
        b->chunk = min64(round_up(even, even >= 8 * (int64_t)k->lanes ? max64(width, k->lanes) : width), b->inner);
        most = MAX_RUN_ENTRIES;
    }
    double tiles = fmin(points / (double)min64(bundle_tile_points(b), b->inner * b->outer), (double)most);
    b->block = even_share(kernel_part_tiles(k, kind), (int64_t)tiles);
}

static double block_points(const kernel_plan *k, bundle_kind kind)
{
    const bundle *b = &k->bundles[kind];
    return (double)b->block * (double)min64(bundle_tile_points(b), b->inner * b->outer);
}

/* Loops with a single block go outside the batch, so that their tables and panels are made once. */
static void set_order(kernel_plan *k, const bundle_kind *order)
{
    bundle_kind sorted[BUNDLE_COUNT];
    int placed = 0;
    for (int pass = 0; pass < 2; pass++) {
        if (pass)
            sorted[placed++] = BUNDLE_BATCH;
        for (int i = 0; i < BUNDLE_COUNT; i++)
            if (order[i] != BUNDLE_BATCH && (k->bundles[order[i]].block < kernel_part_tiles(k, order[i])) == pass)
                sorted[placed++] = order[i];
    }
    for (int i = 0; i < BUNDLE_COUNT; i++)
        k->order[i] = sorted[i];
}

static const bundle_kind orders[6][BUNDLE_COUNT] = {
    {BUNDLE_BATCH, BUNDLE_ROW, BUNDLE_SUM, BUNDLE_COLUMN}, {BUNDLE_BATCH, BUNDLE_COLUMN, BUNDLE_SUM, BUNDLE_ROW},
    {BUNDLE_BATCH, BUNDLE_ROW, BUNDLE_COLUMN, BUNDLE_SUM}, {BUNDLE_BATCH, BUNDLE_COLUMN, BUNDLE_ROW, BUNDLE_SUM},
    {BUNDLE_BATCH, BUNDLE_SUM, BUNDLE_ROW, BUNDLE_COLUMN}, {BUNDLE_BATCH, BUNDLE_SUM, BUNDLE_COLUMN, BUNDLE_ROW}};

/* Tries the grid with its blocks cut again to suit, or with the blocks that the plan has if its code is already fixed.
 */
static void try_grid(candidate *best, const kernel_plan *from, thread_grid grid, bool keep_blocks)
{
    kernel_plan tried = *from;
    tried.grid = grid;
    for (bundle_kind b = BUNDLE_ROW; b < BUNDLE_COUNT && !keep_blocks; b++)
        set_block(&tried, b, block_points(from, b));
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++) /* no part is empty */
        tried.grid.parts[b] = (int)ceil_div(bundle_tile_count(&tried.bundles[b]), kernel_part_tiles(&tried, b));
    if (!keep_blocks)
        set_order(&tried, from->order);
    improve(best, &tried);
}

static void choose_grid(candidate *best, int threads, bool keep_blocks)
{
    const kernel_plan from = best->plan;
    const bundle *b = from.bundles;
    for (int used = threads; used >= 1; used = used == threads && used > 2 && used % 2 ? used - 1 : used / 2)
        for (int batch = 1; batch <= min64(used, b[BUNDLE_BATCH].inner * b[BUNDLE_BATCH].outer); batch++)
            for (int row = 1; used % batch == 0 && row <= used / batch; row++)
                for (int column = 1; used / batch % row == 0 && column <= used / batch / row; column++) {
                    int sum = used / batch / row / column;
                    if (batch * row * column * sum == used && (sum == 1 || from.shape->sum_loops))
                        try_grid(best, &from, (thread_grid){{batch, row, column, sum}}, keep_blocks);
                }
}

static bool improve_block(candidate *best, bundle_kind kind, bundle_kind other, double factor, const bundle_kind *order)
{
    kernel_plan tried = best->plan;
    set_block(&tried, kind, block_points(&tried, kind) * factor + (factor > 1));
    if (other != kind)
        set_block(&tried, other, block_points(&tried, other) / factor + (factor < 1));
    if (block_points(&tried, kind) == block_points(&best->plan, kind))
        return false;
    set_order(&tried, order);
    return improve(best, &tried);
}

/* Looking ahead pays only with a short innermost block, so the two change together. */
static void try_looking_ahead(candidate *best, const kernel_plan *from, const bundle_kind *order)
{
    kernel_plan tried = *from;
    bundle_kind innermost = order[BUNDLE_COUNT - 1];
    tried.looks_ahead = true;
    for (int shrink = 0; shrink < 4 && (!shrink || block_points(&tried, innermost) > 16); shrink++) {
        if (innermost != BUNDLE_BATCH)
            set_block(&tried, innermost, fmin(block_points(&tried, innermost) / (shrink ? 4 : 1), 1024));
        set_order(&tried, order);
        improve(best, &tried);
    }
}

static void refine(candidate *best, int threads)
{
    static const double factors[] = {64, 4, 2, 1.34, 1 / 16.0, 0.25, 0.5, 0.75};
    bundle_kind order[BUNDLE_COUNT];
    for (int i = 0; i < BUNDLE_COUNT; i++)
        order[i] = best->plan.order[i];
    for (int round = 0; round < MAX_ROUNDS; round++) {
        double before = best->seconds;
        for (bundle_kind b = BUNDLE_SUM; b > BUNDLE_BATCH; b--) {
            for (size_t f = 0; f < sizeof factors / sizeof *factors; f++)
                improve_block(best, b, b, factors[f], order);
            for (bundle_kind other = BUNDLE_ROW; other < BUNDLE_COUNT; other++)
                if (other != b)
                    improve_block(best, b, other, 2, order);
        }
        for (int choice = 0; choice < 12; choice++) {
            kernel_plan tried = best->plan;
            tried.rows_outside = choice < 6;
            set_order(&tried, orders[choice % 6]);
            for (int i = 0, better = improve(best, &tried); better && i < BUNDLE_COUNT; i++)
                order[i] = orders[choice % 6][i];
        }
        kernel_plan other = best->plan;
        other.looks_ahead = false;
        if (best->plan.looks_ahead)
            improve(best, &other);
        else
            try_looking_ahead(best, &other, order);
        choose_grid(best, threads, false);
        if (best->seconds > before * 0.998)
            break;
    }
}

/* The dual LP's tile for the second cache gives the blocks. It is the best only up to a constant: it pays to hold one
 * array's block whole and stream the others past it, so each of the two sides is also tried at its full length. */
static void seed_blocks(const search *s, candidate *c)
{
    kernel_plan tried = c->plan;
    const kernel_shape *shape = tried.shape;
    double points[BUNDLE_COUNT] = {1, 1, 1, 1};
    for (bundle_kind b = BUNDLE_ROW; b < BUNDLE_COUNT; b++)
        for (int i = 0; i < tried.bundles[b].loop_count; i++)
            for (int l = 0; l < shape->nest->loop_count; l++)
                if (shape->along[tried.bundles[b].loops[i]].coefficient[l])
                    points[b] *= (double)s->dual_tile[l];
    c->seconds = INFINITY;
    for (int seed = 0; seed < 4; seed++) {
        bundle_kind streamed = seed % 2 ? BUNDLE_COLUMN : BUNDLE_ROW;
        for (bundle_kind b = BUNDLE_ROW; b < BUNDLE_COUNT; b++)
            set_block(&tried, b,
                      points[b] * (seed < 2 && b == streamed      ? 16
                                   : seed == 3 && b != BUNDLE_SUM ? 0.25
                                                                  : 1));
        tried.rows_outside = streamed == BUNDLE_ROW;
        set_order(&tried, orders[seed]);
        improve(c, &tried);
        try_looking_ahead(c, &tried, orders[seed < 2 ? 1 - seed : seed]);
    }
}

/* A tile of `count` rows or vectors: within the innermost loop, or running on across the bundle. */
static bool set_tile(bundle *b, int count, int width, bool runs_on)
{
    b->chunk = runs_on ? width : (int64_t)count * width;
    b->entries = runs_on ? count : 1;
    if (runs_on)
        return count > 1 && b->outer > 1 && b->inner % ((int64_t)count * width) && count <= bundle_entry_count(b);
    return count <= ceil_div(b->inner, width);
}

static void keep_tile(candidate *kept, const kernel_plan *k, const layout_cost *layout)
{
    work done = kernel_core_work(k, layout);
    candidate made = {*k, layout, time_model_seconds(timing_of(k), &done)};
    for (int place = 0; place < TILES_KEPT; place++)
        if (made.seconds < kept[place].seconds) {
            candidate displaced = kept[place];
            kept[place] = made;
            made = displaced;
        }
}

static void add_tiles(search *s, kernel_plan k)
{
    layout_cost *layout = ARENA_NEW(s->arena, layout_cost, 1);
    *layout = kernel_layout_cost(s->arena, &k);
    candidate kept[TILES_KEPT];
    for (int place = 0; place < TILES_KEPT; place++)
        kept[place].seconds = INFINITY;
    int width = k.vector == BUNDLE_COLUMN ? k.lanes : 1;
    for (k.unroll = 1; k.unroll <= (k.vector == BUNDLE_SUM ? 8 : 1); k.unroll *= 2) {
        set_block(&k, BUNDLE_SUM, 256.0 * k.lanes / width);
        for (int c = 0; c < 2 * MAX_COLUMNS; c++) {
            if (!set_tile(&k.bundles[BUNDLE_COLUMN], c / 2 + 1, width, c % 2))
                continue;
            for (int r = 0; r < 2 * MAX_ROWS; r++) {
                bool exists = set_tile(&k.bundles[BUNDLE_ROW], r / 2 + 1, 1, r % 2);
                if (!kernel_tile_fits(&k, layout))
                    break;
                if (exists)
                    keep_tile(kept, &k, layout);
            }
        }
    }
    for (int place = 0; place < TILES_KEPT && kept[place].seconds < INFINITY; place++)
        *ARENA_PUSH(s->arena, s->candidates, s->count) = kept[place];
}

/* A side's packing is a choice only if it packs something that the other side's loop then reuses. */
static bool packing_serves(const kernel_plan *k, bundle_kind side)
{
    bool packs = false;
    for (int operand = 1; operand < k->shape->operand_count; operand++)
        packs = packs || kernel_packs(k, operand) == side;
    return !k->bundles[side].packed || (packs && k->vector == BUNDLE_COLUMN);
}

static int by_seconds(const void *left, const void *right)
{
    double a = ((const candidate *)left)->seconds, b = ((const candidate *)right)->seconds;
    return (a > b) - (a < b);
}

int kernel_search(arena *a, const kernel_shape *shape, const machine *m, int threads, int wanted, kernel_plan *plans)
{
    search s = {.arena = a};
    hbl_dual_tile(shape->nest, m->caches[m->cache_count > 1].bytes, s.dual_tile);
    int layout_count;
    const kernel_plan *layouts = kernel_layouts(a, shape, m, &layout_count);
    for (int choice = 0; choice < 4 * layout_count; choice++) {
        kernel_plan k = layouts[choice / 4];
        k.threads = threads;
        k.bundles[BUNDLE_COLUMN].packed = choice & 1;
        k.bundles[BUNDLE_ROW].packed = choice & 2;
        if (packing_serves(&k, BUNDLE_ROW) && packing_serves(&k, BUNDLE_COLUMN))
            add_tiles(&s, k);
    }
    qsort(s.candidates, (size_t)s.count, sizeof *s.candidates, by_seconds);
    double best = INFINITY;
    int seeded = 0;
    for (; seeded < s.count && s.candidates[seeded].seconds < best * (seeded < wanted ? HOPELESS : 1); seeded++) {
        seed_blocks(&s, &s.candidates[seeded]);
        best = fmin(best, s.candidates[seeded].seconds);
    }
    qsort(s.candidates, (size_t)seeded, sizeof *s.candidates, by_seconds);
    int refined = (int)min64(seeded, max64(REFINED, wanted));
    for (int i = 0; i < refined; i++) {
        choose_grid(&s.candidates[i], threads, false);
        refine(&s.candidates[i], threads);
    }
    qsort(s.candidates, (size_t)refined, sizeof *s.candidates, by_seconds);
    for (int i = 0; i < min64(refined, wanted); i++)
        plans[i] = s.candidates[i].plan;
    return (int)min64(refined, wanted);
}

thread_grid kernel_plan_grid(const kernel_plan *k, int threads)
{
    if (threads == k->threads)
        return k->grid;
    arena scratch = {0};
    layout_cost layout = kernel_layout_cost(&scratch, k);
    candidate best = {*k, &layout, INFINITY};
    choose_grid(&best, threads, true);
    arena_free(&scratch);
    return best.plan.grid;
}
