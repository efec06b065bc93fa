/* Lowers schedules to the kernel form. The names of a module's functions and records start with the name given. */
#ifndef CODEGEN_LOWER_LOWER_H
#define CODEGEN_LOWER_LOWER_H

#include "codegen/form/form.h"
#include "tiler/kernel/nest_plan.h"

/* arrays[r] is the buffer of the nest's reference r; the result overlaps no other, but for one that
 * planner_overwritten gives. The workspace is aligned to 64 bytes. `parts` is a thread_grid's. The kernel starts one
 * OpenMP thread a part, and is right if it gets fewer. */
typedef void kernel_function(void *const *arrays, void *workspace, const int *parts);

/* A leaf runs one box, whose `numbers` are its origins, then its extents, none of them 0, and last a size-generic
 * kernel's strides. With `overwrites`, the box has the first terms of its elements, and with `completes` the last.
 * `moved` is the depth of the outermost loop that has stepped since the thread's last call, or -1 at its first. */
typedef void leaf_function(void *result, int overwrites, int completes, int moved, void *const *arrays, char *workspace,
                           const int *parts, int part, const int64_t *numbers);

/* A module with a kernel_function of this name: the threads, loops and buffers around the schedule's leaves.
 *
 * A single statement's leaf is in it too. The leaves of a group are lowered apart, so that they compile side by side
 * and serve many groups. The group's function gets a table of them, in the order of schedule_leaves, as one more array
 * after its own. */
const form_module *lower_schedule(arena *a, const schedule *root, const char *name);
int64_t schedule_workspace_bytes(const schedule *root, thread_grid grid);

/* A module with a leaf_function of this name, for one leaf of a group or for a size-generic kernel. */
const form_module *lower_leaf(arena *a, const kernel_plan *k, const char *name);
/* The workspace that one thread's leaf needs. */
int64_t leaf_workspace_bytes(const kernel_plan *k);

#endif
