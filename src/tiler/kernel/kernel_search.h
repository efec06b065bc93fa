/* The search for the kernel that the time model likes best. */
#ifndef TILER_KERNEL_KERNEL_SEARCH_H
#define TILER_KERNEL_KERNEL_SEARCH_H

#include "tiler/kernel/kernel_plan.h"

/* Up to `wanted` different plans, the fastest by the model first. Returns how many there are: at least one. */
int kernel_search(arena *a, const kernel_shape *s, const machine *m, int threads, int wanted, kernel_plan *plans);

#endif
