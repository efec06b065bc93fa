/* A kernel's workspace has, for each thread's part, its buffers and its leaves' panels and tables. After all the parts
 * come the private copies of split sums. */
#ifndef CODEGEN_LOWER_WORKSPACE_H
#define CODEGEN_LOWER_WORKSPACE_H

#include "tiler/schedule.h"

typedef struct {
    leaf_list leaves;
    int64_t *leaf_offsets; /* in a part */
    int64_t part_bytes;
} workspace_layout;

workspace_layout workspace_lay_out(arena *a, const schedule *root);

#endif
