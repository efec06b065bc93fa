/* The time model by which a block's plan is chosen. */
#ifndef TILER_DEVICE_BLOCK_COST_H
#define TILER_DEVICE_BLOCK_COST_H

#include "tiler/device/block_plan.h"
#include "tiler/kernel/kernel_cost.h"

/* Those for which a block keeps its core busy, and those that it would take with the core to itself. */
typedef struct {
    double busy, latency;
} block_cycles;

/* Of the whole kernel; or if one block runs each box, that box's share of one core's time, without the memory's. */
double block_seconds(const kernel_plan *k, const layout_cost *layout, const block_plan *b);
double block_modelled_seconds(const kernel_plan *k);
/* Of one box of a group's leaf. */
block_cycles block_leaf_cycles(const kernel_plan *k);
/* Of a launch of so many blocks. */
double block_launch_seconds(const gpu *g, block_cycles each, double blocks, block_needs needs, double memory_bytes);

#endif
