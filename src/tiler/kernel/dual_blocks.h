/* A kernel's cache blocks, level by level from the dual LP. */
#ifndef TILER_KERNEL_DUAL_BLOCKS_H
#define TILER_KERNEL_DUAL_BLOCKS_H

#include "tiler/kernel/kernel_cost.h"

/* Sets the blocks and the order of the loops in a plan that has its register tile, packing and grid. The second cache
 * holds a block of the arrays that `streamed` does not change, and the others pass by along that bundle. A plan that
 * looks ahead gets blocks short enough for that, or else stops looking ahead. */
void kernel_set_dual_blocks(kernel_plan *k, const layout_cost *layout, bundle_kind streamed);

#endif
