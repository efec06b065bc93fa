/* Changes to a kernel's plan, and the limits that they keep it within. */
#ifndef TILER_KERNEL_KERNEL_CHOICE_H
#define TILER_KERNEL_KERNEL_CHOICE_H

#include "tiler/kernel/kernel_cost.h"

enum { KERNEL_MAX_ROWS = 16, KERNEL_MAX_COLUMNS = 12, KERNEL_MAX_UNROLL = 8, KERNEL_ORDERS = 7 };
enum { KERNEL_REUSING_ROWS = 64 }; /* that repay reading a layer's weights again */

/* The first two hold the columns' block and the rows' block, and the next two the output's. The last runs the batch
 * within a block, which suits a batch whose members share lines. */
extern const bundle_kind kernel_orders[KERNEL_ORDERS][BUNDLE_COUNT];

/* Of a register tile, in one step of the sum. */
static inline int64_t kernel_step_points(const kernel_plan *k, bundle_kind kind)
{
    if (kind == BUNDLE_SUM)
        return k->vector == BUNDLE_SUM ? k->lanes * k->unroll : 1;
    return bundle_tile_points(&k->bundles[kind]);
}

/* The length that cuts `total` into as few pieces as `most` does, but evenly. */
static inline int64_t even_share(int64_t total, int64_t most)
{
    return ceil_div(total, ceil_div(total, max64(most, 1)));
}

/* A tile of `count` rows or vectors: within the innermost loop, or running on across the bundle. False if the bundle is
 * too short for it, or has no need to run on. */
bool bundle_set_tile(bundle *b, int count, int width, bool runs_on);
/* Sets a bundle's cache block to at most about so many points, cutting a thread's part evenly. A block of the sum is
 * several runs of its innermost loop, or a piece of one. */
void kernel_set_block(kernel_plan *k, bundle_kind kind, double points);
/* A block of the sum on which to compare register tiles, before the real one is known. */
void kernel_set_typical_sum(kernel_plan *k);
double kernel_block_points(const kernel_plan *k, bundle_kind kind);
/* Loops with a single block go outside, so that their tables and panels are made once. */
void kernel_set_order(kernel_plan *k, const bundle_kind *order);
void kernel_drop_empty_parts(kernel_plan *k);
/* Each prime factor of the threads cuts one bundle from `first` to `last`. `arithmetic` is one thread's time. */
void kernel_choose_grid(kernel_plan *k, const layout_cost *layout, double arithmetic, bundle_kind first,
                        bundle_kind last);

/* Among threads. An epilogue needs each element's whole sum. */
static inline bool kernel_may_split_sum(const kernel_plan *k)
{
    return k->shape->sum_loops && !k->shape->nest->epilogue;
}

/* The layers of a network agree on how threads share them, so that each thread finds in its own cache what it made in
 * the layer before: by rows if each then has enough of them to repay reading all the weights, and else by columns. */
static inline bool kernel_layer_shares_rows(const kernel_plan *k)
{
    return bundle_points(k, BUNDLE_ROW) >= (int64_t)KERNEL_REUSING_ROWS * k->threads;
}

/* A side's packing is a choice only if it packs something. */
bool kernel_packing_serves(const kernel_plan *k, bundle_kind side);
/* A sum with an epilogue may have no private copies at all. */
bool kernel_workspace_is_modest(const kernel_plan *k, const layout_cost *layout);

/* Whether a plan gives right code of a reasonable size, whatever its numbers came from. It fills in what follows from
 * the bundles' lists of loops. */
bool kernel_plan_settle(kernel_plan *k);
bool kernel_plans_equal(const kernel_plan *one, const kernel_plan *other); /* of the same shape */
double kernel_modelled_seconds(const kernel_plan *k);
double kernel_core_seconds(const kernel_plan *k, const layout_cost *layout); /* of kernel_core_work */
/* What plans are ranked by: the modelled time, but far longer if the workspace is not modest. */
double kernel_rated_seconds(const kernel_plan *k, const layout_cost *layout);
/* Makes one random change. False if the result is no plan. */
bool kernel_plan_vary(kernel_plan *k, uint64_t *seed);

#endif
