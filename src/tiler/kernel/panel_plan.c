/* The plan of a product whose weights lie in panels; see opt/layout/panels.h. Their layout has settled the tile's
 * width and the order of the sum, and a network's weights come from far away in every run. So the weights are read once
 * from start to end for each block of rows, a block ahead of their use, and nothing is left to search for. */
#include "tiler/kernel/kernel_choice.h"
#include "tiler/kernel/kernel_layout.h"

#include <math.h>

/* Shares of the second cache, measured on the layers of ResNet-50, MobileNet v2, MiniLM and ViT. */
#define LONGEST_PANEL_SHARE 0.3 /* for a block of one panel: longer sums spread the tile's own costs */
#define PANELS_SHARE 0.125      /* for a block of several */
#define ROWS_SHARE 0.5          /* for what a block of rows keeps while the weights pass */
enum {
    MIN_ROWS = 3,   /* fewer need tiles of several panels, to hide the additions' latency */
    MIN_BLOCKS = 8, /* in a thread's weights, since nothing fetches the first ahead */
    MIN_SKIPPING_ROWS = 16
};

static double second_cache_bytes(const kernel_plan *k)
{
    return (double)k->machine->caches[k->machine->cache_count > 1].bytes;
}

/* Whether the tile's vectors span one panel, which all its rows share, and its sum runs straight through that. */
static bool follows_panels(const kernel_plan *k)
{
    const kernel_shape *s = k->shape;
    const int form = s->operands[s->panels].offset.form;
    const bundle *sum = &k->bundles[BUNDLE_SUM];
    int64_t stride = k->bundles[BUNDLE_COLUMN].inner;
    if (k->vector != BUNDLE_COLUMN || kernel_stride(k, BUNDLE_COLUMN, form) != 1 || stride % k->lanes ||
        stride < INT64_C(2) * k->lanes || kernel_depends(k, BUNDLE_ROW, form) ||
        bundle_points(k, BUNDLE_ROW) < MIN_ROWS)
        return false;

    for (int l = sum->loop_count - 1; l >= 0; l--) {
        if (s->forms[form].coefficient[sum->loops[l]] != stride)
            return false;
        stride *= s->whole->loops[s->outermost[sum->loops[l]]].extent /
                  s->nest->loops[s->outermost[sum->loops[l]]].extent * s->extent[sum->loops[l]];
    }
    return true;
}

/* The weights of a block stay in the first cache, since each is loaded for one multiplication alone. */
static bool skip_zeros(kernel_plan *k)
{
    bundle *sum = &k->bundles[BUNDLE_SUM];
    if (!k->shape->zeros || bundle_points(k, BUNDLE_ROW) < MIN_SKIPPING_ROWS || sum->inner < k->lanes)
        return false;
    sum->chunk =
        min64(round_up(even_share(sum->inner, KERNEL_MARKED_STEPS), k->lanes), sum->inner / k->lanes * k->lanes);
    sum->block = 1;
    k->bundles[BUNDLE_ROW].packed = true;
    k->bundles[BUNDLE_ROW].packed = kernel_skips_zeros(k);
    return k->bundles[BUNDLE_ROW].packed;
}

/* Returns the time for the arithmetic. */
static double choose_rows(kernel_plan *k, const layout_cost *layout)
{
    const double panel_bytes = (double)k->bundles[BUNDLE_COLUMN].inner * dtype_bytes(k->shape->type);
    kernel_set_block(k, BUNDLE_SUM, LONGEST_PANEL_SHARE * second_cache_bytes(k) / panel_bytes);

    kernel_plan tried = *k;
    double least = INFINITY;
    for (int r = 2 * MIN_ROWS; r < 2 * (KERNEL_MAX_ROWS + 1); r++) {
        if (!bundle_set_tile(&tried.bundles[BUNDLE_ROW], r / 2, 1, r % 2) || !kernel_tile_fits(&tried, layout))
            continue;
        const double seconds = kernel_core_seconds(&tried, layout);
        if (seconds < least) {
            least = seconds;
            *k = tried;
        }
    }
    return least;
}

static void set_blocks(kernel_plan *k, const layout_cost *layout)
{
    const double element = dtype_bytes(k->shape->type), width = (double)k->bundles[BUNDLE_COLUMN].inner;
    const double panels = (double)kernel_part_tiles(k, BUNDLE_COLUMN);
    const double panel_bytes = width * (double)bundle_points(k, BUNDLE_SUM) * element;
    const bool skips = kernel_skips_zeros(k);

    double together = 1;
    if (!skips && kernel_has_one_block(k, BUNDLE_SUM)) {
        together = PANELS_SHARE * second_cache_bytes(k) / panel_bytes;
        together = together >= panels ? panels : fmax(fmin(together, panels / MIN_BLOCKS), 1);
    }
    kernel_set_block(k, BUNDLE_COLUMN, together * width);

    /* Marked rows serve all the panels before the sum goes on, so it is the results that must stay. */
    const double probe[BUNDLE_COUNT] = {1, (double)min64(KERNEL_REUSING_ROWS, bundle_points(k, BUNDLE_ROW)),
                                        panels * width, (double)bundle_points(k, BUNDLE_SUM)};
    double kept = 0;
    for (const operand_access *a = layout->accesses; a < layout->accesses + layout->access_count; a++)
        if (a->depends[BUNDLE_ROW] && skips == !a->operand)
            kept += kernel_box_bytes(k, a, probe) / probe[BUNDLE_ROW];
    if (skips)
        kept += KERNEL_MARKED_STEPS * element;
    kernel_set_block(k, BUNDLE_ROW, fmax(ROWS_SHARE * second_cache_bytes(k) / fmax(kept, 1), KERNEL_REUSING_ROWS));

    k->rows_outside = true;
    k->looks_ahead = together < panels || !kernel_has_one_block(k, BUNDLE_SUM) || k->bundles[BUNDLE_BATCH].set;
    kernel_set_order(k, skips ? (bundle_kind[]){BUNDLE_BATCH, BUNDLE_ROW, BUNDLE_SUM, BUNDLE_COLUMN}
                              : (bundle_kind[]){BUNDLE_BATCH, BUNDLE_ROW, BUNDLE_COLUMN, BUNDLE_SUM});
}

bool kernel_choose_for_panels(kernel_plan *k)
{
    if (!k->shape->panels || k->machine->gpu)
        return false;
    arena scratch = {0};
    int count;
    kernel_plan *layouts = kernel_layouts(&scratch, k->shape, k->machine, &count);
    const int threads = k->threads;
    double least = INFINITY;
    for (kernel_plan *plan = layouts; plan < layouts + count; plan++) {
        bundle *columns = &plan->bundles[BUNDLE_COLUMN];
        if (!follows_panels(plan) || columns->inner > (int64_t)KERNEL_MAX_COLUMNS * plan->lanes)
            continue;
        bundle_set_tile(columns, (int)columns->inner / plan->lanes, plan->lanes, false);
        plan->threads = threads;

        const bool skips = skip_zeros(plan);
        const layout_cost layout = kernel_layout_cost(&scratch, plan);
        const double arithmetic = skips ? kernel_core_seconds(plan, &layout) : choose_rows(plan, &layout);
        if (arithmetic >= least || !kernel_tile_fits(plan, &layout))
            continue;

        const bool by_rows = kernel_layer_shares_rows(plan);
        kernel_choose_grid(plan, &layout, arithmetic, by_rows ? BUNDLE_ROW : BUNDLE_BATCH,
                           by_rows ? BUNDLE_ROW : BUNDLE_COLUMN);
        set_blocks(plan, &layout);
        kernel_drop_empty_parts(plan);
        if (kernel_workspace_is_modest(plan, &layout)) {
            least = arithmetic;
            *k = *plan;
        }
    }
    arena_free(&scratch);
    return least < INFINITY;
}
