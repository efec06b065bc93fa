/* What a planned kernel's busiest thread does, for the time model. These are estimates, never printed as traffic. */
#ifndef TILER_KERNEL_KERNEL_COST_H
#define TILER_KERNEL_KERNEL_COST_H

#include "machine/time_model.h"
#include "tiler/kernel/kernel_plan.h"

/* A distinct stream of addresses: reads that differ only by a constant count as one. */
typedef struct {
    int operand;
    bundle_kind packed; /* as kernel_packs */
    bool depends[BUNDLE_COUNT];
    int loop_count;
    uint8_t loops[NEST_MAX_LOOPS];  /* by increasing stride */
    double strides[NEST_MAX_LOOPS]; /* in bytes */
    double element;
} operand_access;

/* What depends only on the bundles' loops, the vectors' direction and the packing. The arrays of four are indexed by
 * 2 * (varies with the row) + (varies with the column). */
typedef struct {
    double arithmetic[4], loads[4], pointers[4]; /* in one step, for each distinct place */
    int transposable;                            /* a read that is contiguous down the rows, or 0 */
    int transposable_count;
    int64_t row_spacing;  /* the largest power of two in bytes that separates the rows of a read */
    int64_t step_spacing; /* the same between the steps of the sum, for a read in place that changes with the column */
    bool has_open_rows;   /* the call gives the stride between the rows of a read, so each row needs a register */
    int temporaries;      /* registers that the body needs */
    int shared_values;    /* that each column keeps in registers while the rows use them */
    int access_count;
    operand_access *accesses; /* the output first */
    condition_list tests;
    /* Of a map: the rows of its arrays that one row of the tile touches, and how many of those the next does not. */
    int touched_rows, own_rows;
    int lane_tests; /* reads that may leave their array along the vectors */
} layout_cost;

layout_cost kernel_layout_cost(arena *a, const kernel_plan *k);
bool kernel_tile_fits(const kernel_plan *k, const layout_cost *layout);
/* Arithmetic alone, for one thread: enough to rank the register tiles of a layout. */
work kernel_core_work(const kernel_plan *k, const layout_cost *layout);
void kernel_add_memory_work(const kernel_plan *k, const layout_cost *layout, work *total);
work kernel_work(const kernel_plan *k, const layout_cost *layout);

/* The bytes of the cache lines that an access touches in a box of so many points along each bundle. */
double kernel_box_bytes(const kernel_plan *k, const operand_access *a, const double points[BUNDLE_COUNT]);
/* The lines of so many bytes that it touches, given each loop's extent. */
double kernel_box_lines(const operand_access *a, const double *extents, double line);

static inline int64_t kernel_part_tiles(const kernel_plan *k, bundle_kind kind)
{
    return ceil_div(bundle_tile_count(&k->bundles[kind]), k->grid.parts[kind]);
}

/* The extent of each of a bundle's loops in a range of so many points, which starts at the beginning of the bundle. */
void bundle_box(const kernel_plan *k, bundle_kind kind, double points, double *extents);

#endif
