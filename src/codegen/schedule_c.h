/* Writes a schedule as C: the threads, loops and buffers around its leaves. */
#ifndef CODEGEN_SCHEDULE_C_H
#define CODEGEN_SCHEDULE_C_H

#include "codegen/kernel_c.h"

/* Adds a static kernel_function of this name. Its other names start with this one, or with `hbl_`.
 *
 * A single statement's leaf is written with it. The leaves of a group are written apart, by kernel_c_write_leaf, so
 * that they compile side by side and serve many groups. The group's function gets a table of them, in the order of
 * schedule_leaves, as one more array after its own. */
void schedule_c_write(c_file *file, const schedule *root, const char *name);
int64_t schedule_workspace_bytes(const schedule *root, thread_grid grid);

#endif
