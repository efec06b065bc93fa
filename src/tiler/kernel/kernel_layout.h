/* The ways to sort a nest's loops into bundles. */
#ifndef TILER_KERNEL_KERNEL_LAYOUT_H
#define TILER_KERNEL_KERNEL_LAYOUT_H

#include "tiler/kernel/kernel_plan.h"

/* Plans in which only the bundles' loops and the vectors' direction are set. There is at least one. */
kernel_plan *kernel_layouts(arena *a, const kernel_shape *s, const machine *m, int *count);

#endif
