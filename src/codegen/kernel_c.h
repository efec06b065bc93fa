/* Writes planned kernels as C. */
#ifndef CODEGEN_KERNEL_C_H
#define CODEGEN_KERNEL_C_H

#include "base/text.h"
#include "tiler/kernel/nest_plan.h"

/* arrays[r] is the buffer of the nest's reference r; the result overlaps no other, but for one that
 * planner_overwritten gives. The workspace is aligned to 64 bytes. `parts` is a thread_grid's. The kernel starts one
 * OpenMP thread a part, and is right if it gets fewer. */
typedef void kernel_function(void *const *arrays, void *workspace, const int *parts);

/* A C file in the making: its includes and helpers, each written once, go before its functions.
 * Start from (c_file){.helpers.arena = a, .functions.arena = a}. */
typedef struct {
    text helpers, functions;
} c_file;

/* Adds a static function of this name for one leaf of a group, or for a size-generic kernel; see kernel_c_leaf. */
void kernel_c_write_leaf(c_file *file, const kernel_plan *k, const char *name);
/* The workspace that one thread's leaf needs. */
int64_t kernel_c_leaf_bytes(const kernel_plan *k);

#endif
