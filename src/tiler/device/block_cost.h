/* The modelled time of a block's plan. It is for ranking plans, and has not been fitted to a device. */
#ifndef TILER_DEVICE_BLOCK_COST_H
#define TILER_DEVICE_BLOCK_COST_H

#include "tiler/device/block_plan.h"
#include "tiler/kernel/kernel_cost.h"

/* As block_modelled_seconds, for any plan on the kernel's bundles. */
double block_seconds(const kernel_plan *k, const layout_cost *layout, const block_plan *b);

#endif
