/* Refines the first plan. Its rivals are the other layouts, packings and register tiles with fast arithmetic, each with
 * the dual LP's blocks. The most promising of them all descend on blocks, loop order and thread grid together. */
#include "tiler/kernel/kernel_search.h"

#include "tiler/kernel/dual_blocks.h"
#include "tiler/kernel/kernel_choice.h"
#include "tiler/kernel/kernel_layout.h"

#include <math.h>
#include <stdlib.h>

enum { TILES_KEPT = 5, WANDERED = 200, REFINED = 12, MAX_ROUNDS = 4 };
#define HOPELESS 2.5 /* times the best arithmetic */

typedef struct {
    kernel_plan plan;
    const layout_cost *layout;
    double seconds;
} candidate;

typedef struct {
    arena *arena;
    int count;
    candidate *candidates;
} search;

static bool has_empty_part(const kernel_plan *k)
{
    kernel_plan full = *k;
    kernel_drop_empty_parts(&full);
    return full.grid.parts[BUNDLE_SUM] != k->grid.parts[BUNDLE_SUM];
}

static bool improve(candidate *best, const kernel_plan *tried)
{
    double seconds = kernel_rated_seconds(tried, best->layout);
    if (seconds >= best->seconds * (1 - 1e-5) || has_empty_part(tried))
        return false;
    best->plan = *tried;
    best->seconds = seconds;
    return true;
}

/* Tries the grid with its blocks cut again to suit, or with the blocks that the plan has if its code is already fixed.
 */
static void try_grid(candidate *best, const kernel_plan *from, thread_grid grid, bool keep_blocks)
{
    kernel_plan tried = *from;
    tried.grid = grid;
    for (bundle_kind b = BUNDLE_ROW; b < BUNDLE_COUNT && !keep_blocks; b++)
        kernel_set_block(&tried, b, kernel_block_points(from, b));
    kernel_drop_empty_parts(&tried);
    if (!keep_blocks)
        kernel_set_order(&tried, from->order);
    improve(best, &tried);
}

/* A few threads are left idle if the others then divide the work better; half of them, if there is little of it. */
static int fewer_threads(int used, int threads)
{
    bool awkward = used > 2 && used % (threads > 16 ? 4 : 2);
    return awkward && used > threads - 4 ? used - 1 : used / 2;
}

static void choose_grid(candidate *best, int threads, bool keep_blocks)
{
    const kernel_plan from = best->plan;
    const bundle *b = from.bundles;
    for (int used = threads; used >= 1; used = fewer_threads(used, threads))
        for (int batch = 1; batch <= min64(used, b[BUNDLE_BATCH].inner * b[BUNDLE_BATCH].outer); batch++)
            for (int row = 1; used % batch == 0 && row <= used / batch; row++)
                for (int column = 1; used / batch % row == 0 && column <= used / batch / row; column++) {
                    int sum = used / batch / row / column;
                    if (batch * row * column * sum == used && (sum == 1 || kernel_may_split_sum(&from)))
                        try_grid(best, &from, (thread_grid){{batch, row, column, sum}}, keep_blocks);
                }
}

static bool improve_block(candidate *best, bundle_kind kind, bundle_kind other, double factor, const bundle_kind *order)
{
    kernel_plan tried = best->plan;
    kernel_set_block(&tried, kind, kernel_block_points(&tried, kind) * factor + (factor > 1));
    if (other != kind)
        kernel_set_block(&tried, other, kernel_block_points(&tried, other) / factor + (factor < 1));
    if (kernel_block_points(&tried, kind) == kernel_block_points(&best->plan, kind))
        return false;
    kernel_set_order(&tried, order);
    return improve(best, &tried);
}

/* Looking ahead pays only with a short innermost block, so the two change together. */
static void try_looking_ahead(candidate *best, const kernel_plan *from, const bundle_kind *order)
{
    kernel_plan tried = *from;
    bundle_kind innermost = order[BUNDLE_COUNT - 1];
    tried.looks_ahead = true;
    for (int shrink = 0; shrink < 3 && (!shrink || kernel_block_points(&tried, innermost) > 16); shrink++) {
        if (innermost != BUNDLE_BATCH)
            kernel_set_block(&tried, innermost, fmin(kernel_block_points(&tried, innermost) / (shrink ? 4 : 1), 512));
        kernel_set_order(&tried, order);
        improve(best, &tried);
    }
}

static void refine(candidate *best, int threads)
{
    static const double factors[] = {64, 4, 2, 1.34, 0, 1 / 16.0, 0.25, 0.5, 0.75}; /* 0 leaves one tile */
    const bool has_batch = best->plan.bundles[BUNDLE_BATCH].set;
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
        for (int choice = 0; choice < 2 * (KERNEL_ORDERS - !has_batch); choice++) {
            kernel_plan tried = best->plan;
            tried.rows_outside = choice % 2;
            kernel_set_order(&tried, kernel_orders[choice / 2]);
            for (int i = 0, better = improve(best, &tried); better && i < BUNDLE_COUNT; i++)
                order[i] = kernel_orders[choice / 2][i];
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

static void try_dual_blocks(candidate *best, kernel_plan tried, bundle_kind streamed, bool looks_ahead)
{
    static const int order_ending_in[BUNDLE_COUNT] = {[BUNDLE_COLUMN] = 0, [BUNDLE_ROW] = 1, [BUNDLE_SUM] = 2};
    tried.looks_ahead = looks_ahead;
    kernel_set_dual_blocks(&tried, best->layout, streamed);
    improve(best, &tried);
    if (streamed == BUNDLE_SUM) {
        tried.rows_outside = true;
        improve(best, &tried);
    }
    if (streamed != BUNDLE_SUM || looks_ahead)
        try_looking_ahead(best, &tried, kernel_orders[order_ending_in[streamed]]);

    if (tried.bundles[BUNDLE_BATCH].set) {
        kernel_set_order(&tried, kernel_orders[KERNEL_ORDERS - 1]);
        improve(best, &tried);
    }
}

/* The LP's blocks for each array that the second cache could hold. Looking ahead along the sum takes room in that
 * cache, and so has blocks of its own. */
static void start_from_dual(candidate *c)
{
    const kernel_plan from = c->plan;
    c->seconds = INFINITY;
    for (bundle_kind streamed = BUNDLE_ROW; streamed < BUNDLE_COUNT; streamed++)
        try_dual_blocks(c, from, streamed, false);
    try_dual_blocks(c, from, BUNDLE_SUM, true);
}

static int by_seconds(const void *left, const void *right)
{
    double a = ((const candidate *)left)->seconds, b = ((const candidate *)right)->seconds;
    return (a > b) - (a < b);
}

/* The fastest tile of each width. Widths differ in the memory that they move, which this cannot see yet. */
static void add_tiles(search *s, kernel_plan k)
{
    layout_cost *layout = ARENA_NEW(s->arena, layout_cost, 1);
    *layout = kernel_layout_cost(s->arena, &k);
    candidate kept[KERNEL_MAX_COLUMNS];
    for (int place = 0; place < KERNEL_MAX_COLUMNS; place++)
        kept[place].seconds = INFINITY;
    int width = k.vector == BUNDLE_COLUMN ? k.lanes : 1;
    for (k.unroll = 1; k.unroll <= (k.vector == BUNDLE_SUM ? KERNEL_MAX_UNROLL : 1); k.unroll *= 2) {
        kernel_set_typical_sum(&k);
        for (int c = 0; c < 2 * KERNEL_MAX_COLUMNS; c++) {
            if (!bundle_set_tile(&k.bundles[BUNDLE_COLUMN], c / 2 + 1, width, c % 2))
                continue;
            for (int r = 0; r < 2 * KERNEL_MAX_ROWS; r++) {
                bool exists = bundle_set_tile(&k.bundles[BUNDLE_ROW], r / 2 + 1, 1, r % 2);
                if (!kernel_tile_fits(&k, layout))
                    break;
                if (!exists)
                    continue;
                double seconds = kernel_core_seconds(&k, layout);
                if (seconds < kept[c / 2].seconds)
                    kept[c / 2] = (candidate){k, layout, seconds};
            }
        }
    }
    qsort(kept, KERNEL_MAX_COLUMNS, sizeof *kept, by_seconds);
    for (int place = 0; place < TILES_KEPT && kept[place].seconds < INFINITY; place++)
        *ARENA_PUSH(s->arena, s->candidates, s->count) = kept[place];
}

/* Random changes, one or two at a time, get past what the descent's own moves cannot. */
static void wander(search *s, candidate *best)
{
    uint64_t seed = 0;
    for (int attempt = 0; attempt < WANDERED; attempt++) {
        kernel_plan tried = best->plan;
        if (!kernel_plan_vary(&tried, &seed) || (attempt % 2 && !kernel_plan_vary(&tried, &seed)))
            continue;
        layout_cost layout = kernel_layout_cost(s->arena, &tried);
        double seconds = kernel_rated_seconds(&tried, &layout);
        if (seconds < best->seconds * 0.995)
            *best = (candidate){tried, ARENA_COPY(s->arena, &layout, 1), seconds};
    }
}

int kernel_search(arena *a, const kernel_shape *shape, const machine *m, int threads, int wanted, kernel_plan *plans)
{
    search s = {.arena = a};
    kernel_plan first = {.shape = shape, .machine = m, .threads = threads};
    kernel_choose_first(&first);
    const layout_cost first_layout = kernel_layout_cost(a, &first);
    *ARENA_PUSH(a, s.candidates, s.count) =
        (candidate){first, &first_layout, kernel_rated_seconds(&first, &first_layout)};

    int layout_count;
    const kernel_plan *layouts = kernel_layouts(a, shape, m, &layout_count);
    for (int choice = 0; choice < 4 * layout_count; choice++) {
        kernel_plan k = layouts[choice / 4];
        k.threads = threads;
        k.bundles[BUNDLE_COLUMN].packed = choice & 1;
        k.bundles[BUNDLE_ROW].packed = choice & 2;
        if (kernel_packing_serves(&k, BUNDLE_ROW) && kernel_packing_serves(&k, BUNDLE_COLUMN))
            add_tiles(&s, k);
    }
    qsort(s.candidates + 1, (size_t)s.count - 1, sizeof *s.candidates, by_seconds);
    double best = INFINITY;
    int seeded = 1;
    for (; seeded < s.count && s.candidates[seeded].seconds < best * (seeded < wanted ? HOPELESS : 1); seeded++) {
        start_from_dual(&s.candidates[seeded]);
        best = fmin(best, s.candidates[seeded].seconds);
    }
    qsort(s.candidates, (size_t)seeded, sizeof *s.candidates, by_seconds);
    int refined = (int)min64(seeded, max64(REFINED, wanted));
    for (int i = 0; i < refined; i++) {
        choose_grid(&s.candidates[i], threads, false);
        refine(&s.candidates[i], threads);
    }
    qsort(s.candidates, (size_t)refined, sizeof *s.candidates, by_seconds);
    wander(&s, &s.candidates[0]);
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
