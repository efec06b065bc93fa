/* A kernel's first plan, made from the inside out and never revised. Rules choose the packing and the threads' grid,
 * and the dual LP gives the register tile and the cache blocks. That leaves one plan for each layout and each array
 * that the second cache could hold, with or without prefetching, and the time model's count of their densities picks
 * among those. */
#include "hbl/dual_tile.h"
#include "tiler/kernel/dual_blocks.h"
#include "tiler/kernel/kernel_choice.h"
#include "tiler/kernel/kernel_layout.h"

#include <math.h>

/* These gave the least modelled time over the benchmark's products and convolutions, with AVX2 and AVX-512. */
#define ACCUMULATOR_SHARE 0.9 /* of the free registers; the others hold the columns' values */
#define LOADS_FOR_A_LINE 3.0  /* that cost as much as bringing a line into the first cache */
#define SMALL_SHARE 0.7       /* of the first cache, within which an operand stays there unpacked */
enum {
    MAX_ROWS_IN_PLACE = 16,    /* that use columns without repaying a copy of them */
    MAX_COLUMNS_IN_PLACE = 64, /* and the reverse */
    MAX_USES_IN_PLACE = 256    /* of columns that are small */
};

/* Columns are packed if they could not be loaded as vectors, or if many rows use them. Rows are read one element at a
 * time, so they gain only if they are scattered along the sum. */
static bool pays_to_pack(const kernel_plan *k, bundle_kind side, const kernel_operand *o)
{
    const double bytes = (double)bundle_points(k, side) * (double)bundle_points(k, BUNDLE_SUM) * dtype_bytes(o->type);
    const bool small = bytes <= SMALL_SHARE * (double)k->machine->caches[0].bytes;
    if (side == BUNDLE_COLUMN)
        return kernel_stride(k, side, o->offset.form) != 1 ||
               bundle_points(k, BUNDLE_ROW) > (small ? MAX_USES_IN_PLACE : MAX_ROWS_IN_PLACE);
    if (k->shape->pairs.unpaired) /* which are put together as they are read */
        return bundle_points(k, BUNDLE_COLUMN) > 2 * (int64_t)k->lanes;
    return !small && kernel_stride(k, BUNDLE_SUM, o->offset.form) != 1 &&
           bundle_points(k, BUNDLE_COLUMN) > MAX_COLUMNS_IN_PLACE;
}

static void choose_packing(kernel_plan *k)
{
    for (bundle_kind side = BUNDLE_ROW; side <= BUNDLE_COLUMN && k->vector == BUNDLE_COLUMN; side++) {
        bool pays = false;
        k->bundles[side].packed = true;
        for (int operand = 1; operand < k->shape->operand_count; operand++)
            pays |= kernel_packs(k, operand) == side && pays_to_pack(k, side, &k->shape->operands[operand]);
        k->bundles[side].packed = pays;
    }
}

/* As many rows as fit beside the columns, or fewer if they cut the bundle into as few tiles. */
static bool fill_rows(kernel_plan *k, const layout_cost *layout, bool runs_on)
{
    bundle *rows = &k->bundles[BUNDLE_ROW];
    const int64_t length = runs_on ? rows->inner * rows->outer : rows->inner;
    for (int count = (int)min64(KERNEL_MAX_ROWS, length); count > 0; count--) {
        bundle_set_tile(rows, count, 1, runs_on);
        if (kernel_tile_fits(k, layout))
            return bundle_set_tile(rows, (int)even_share(length, count), 1, runs_on);
    }
    return false;
}

/* The registers hold the output while the sum streams by. Returns the LP's number of columns. */
static double dual_columns(const kernel_plan *k, const layout_cost *layout, int width)
{
    const bundle *columns = &k->bundles[BUNDLE_COLUMN];
    const vector_unit *unit = &k->machine->vector;
    const double vector_weight = 1 + LOADS_FOR_A_LINE * unit->bytes / KERNEL_LINE;
    const double row_weight = k->vector == BUNDLE_SUM ? vector_weight : 1;
    const double vectors = (double)columns->outer * (double)ceil_div(columns->inner, width);
    const hbl_face face = {
        .area = ACCUMULATOR_SHARE * (unit->registers - layout->temporaries),
        .weight = {vector_weight * layout->loads[1], row_weight * layout->loads[2]},
        .min = {1, 1},
        .max = {fmin((double)bundle_points(k, BUNDLE_ROW), KERNEL_MAX_ROWS), fmin(vectors, KERNEL_MAX_COLUMNS)}};
    double sides[2];
    hbl_dual_face(&face, sides);
    return sides[1];
}

/* Rounds the LP's tile to the whole one nearby that wastes least at the edges. Returns its time for the arithmetic. */
static double choose_register_tile(kernel_plan *k, const layout_cost *layout)
{
    const int width = k->vector == BUNDLE_COLUMN ? k->lanes : 1;
    const double columns = dual_columns(k, layout, width);
    kernel_plan tried = *k;
    kernel_set_typical_sum(&tried);
    double least = INFINITY;
    for (int count = (int)ceil(columns); count > 0 && (count >= (int)columns - 1 || least == INFINITY); count--)
        for (int runs_on = 0; runs_on < 4; runs_on++) {
            if (!bundle_set_tile(&tried.bundles[BUNDLE_COLUMN], count, width, runs_on & 1) ||
                !fill_rows(&tried, layout, runs_on & 2))
                continue;
            const double seconds = kernel_core_seconds(&tried, layout);
            if (seconds < least) {
                least = seconds;
                *k = tried;
            }
        }

    /* Registers that are left over take more vectors along the sum, while that hides the additions' latency. */
    for (tried = *k; k->vector == BUNDLE_SUM && tried.unroll < KERNEL_MAX_UNROLL; *k = tried) {
        tried.unroll *= 2;
        kernel_set_typical_sum(&tried);
        const double seconds = kernel_core_seconds(&tried, layout);
        if (!kernel_tile_fits(&tried, layout) || seconds >= least)
            break;
        least = seconds;
    }
    return least;
}

/* The busiest thread's share of the arithmetic, the lines that it touches, and its start. */
static double part_seconds(const kernel_plan *k, const layout_cost *layout, double arithmetic)
{
    const int *parts = k->grid.parts;
    double points[BUNDLE_COUNT], threads = 1;
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++) {
        const double pieces = b == BUNDLE_SUM ? (double)bundle_points(k, b) : (double)bundle_tile_count(&k->bundles[b]);
        const double share = ceil(pieces / parts[b]) / pieces;
        points[b] = share * (double)bundle_points(k, b);
        arithmetic *= share;
        threads *= parts[b];
    }

    /* A split sum's private copies are written, read again and added, after a second start. */
    double bytes = 3 * (parts[BUNDLE_SUM] - 1) * (double)kernel_partial_bytes(k) / threads;
    const double starts = log2(threads) * (parts[BUNDLE_SUM] > 1 ? 2 : 1);
    for (int i = 0; i < layout->access_count; i++)
        bytes += kernel_box_bytes(k, &layout->accesses[i], points);

    const double *seconds = time_model_of(k->machine)->seconds;
    return arithmetic + bytes / KERNEL_LINE * seconds[WORK_PACKED_LINE] + starts * seconds[WORK_THREAD_START];
}

/* Cuts the bundle that leaves the parts most even and compact, or none if the work is too small for more threads. */
static void cut_parts(kernel_plan *k, const layout_cost *layout, double arithmetic, int factor, bundle_kind first,
                      bundle_kind last)
{
    const kernel_plan from = *k;
    double least = part_seconds(k, layout, arithmetic);
    for (bundle_kind b = first; b <= last; b++) {
        kernel_plan tried = from;
        tried.grid.parts[b] *= factor;
        const double seconds = part_seconds(&tried, layout, arithmetic);
        if (seconds < least && (b != BUNDLE_SUM || kernel_workspace_is_modest(&tried, layout))) {
            least = seconds;
            *k = tried;
        }
    }
}

void kernel_choose_grid(kernel_plan *k, const layout_cost *layout, double arithmetic, bundle_kind first,
                        bundle_kind last)
{
    for (int left = k->threads, factor = 2; left > 1; factor++)
        for (; left % factor == 0; left /= factor)
            cut_parts(k, layout, arithmetic, factor, first, last);
}

/* Many threads' panels together may outgrow the workspace, though each thread's fit its caches. */
static void shrink_panels(kernel_plan *k, const layout_cost *layout)
{
    while (!kernel_workspace_is_modest(k, layout)) {
        bundle_kind longest = BUNDLE_SUM;
        for (bundle_kind side = BUNDLE_ROW; side <= BUNDLE_COLUMN; side++)
            if (k->bundles[side].packed && kernel_block_points(k, side) > kernel_block_points(k, longest))
                longest = side;

        const double before = kernel_block_points(k, longest);
        kernel_set_block(k, longest, before / 2);
        kernel_set_order(k, k->order);
        if (kernel_block_points(k, longest) >= before)
            return;
    }
}

static kernel_plan with_blocks(kernel_plan k, const layout_cost *layout, bundle_kind streamed, bool looks_ahead)
{
    k.looks_ahead = looks_ahead;
    kernel_set_dual_blocks(&k, layout, streamed);
    shrink_panels(&k, layout);
    kernel_drop_empty_parts(&k);
    return k;
}

void kernel_choose_first(kernel_plan *k)
{
    if (kernel_choose_for_panels(k))
        return;
    arena scratch = {0};
    const int threads = k->threads;
    int count;
    kernel_plan *layouts = kernel_layouts(&scratch, k->shape, k->machine, &count);
    double least = INFINITY;
    for (kernel_plan *plan = layouts; plan < layouts + count; plan++) {
        plan->threads = threads;
        choose_packing(plan);
        const layout_cost layout = kernel_layout_cost(&scratch, plan);
        const double arithmetic = choose_register_tile(plan, &layout);
        if (arithmetic / threads >= least)
            continue;

        kernel_choose_grid(plan, &layout, arithmetic, BUNDLE_BATCH,
                           kernel_may_split_sum(plan) ? BUNDLE_SUM : BUNDLE_COLUMN);
        for (bundle_kind streamed = BUNDLE_ROW; streamed < BUNDLE_COUNT; streamed++)
            for (int ahead = 0; ahead < 2; ahead++) {
                const kernel_plan blocked = with_blocks(*plan, &layout, streamed, ahead);
                const double seconds = kernel_rated_seconds(&blocked, &layout);
                if (seconds < least) {
                    least = seconds;
                    *k = blocked;
                }
            }
    }
    arena_free(&scratch);
}
