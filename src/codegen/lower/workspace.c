#include "codegen/lower/workspace.h"

#include "codegen/lower/leaf.h"

enum { PAGE = 4096 };

/* Leaves that keep nothing from call to call share their room, which then stays in the cache. */
workspace_layout workspace_lay_out(arena *a, const schedule *root)
{
    workspace_layout layout = {.leaves = schedule_leaves(a, root)};
    layout.leaf_offsets = ARENA_NEW(a, int64_t, layout.leaves.count);
    const int64_t shared = schedule_buffer_bytes(root);

    int64_t used = shared;
    for (int l = 0; l < layout.leaves.count; l++)
        if (!leaf_keeps_panels(layout.leaves.items[l]->kernel)) {
            layout.leaf_offsets[l] = shared;
            used = max64(used, shared + leaf_workspace_bytes(layout.leaves.items[l]->kernel));
        }
    for (int l = 0; l < layout.leaves.count; l++)
        if (leaf_keeps_panels(layout.leaves.items[l]->kernel)) {
            layout.leaf_offsets[l] = used;
            used += leaf_workspace_bytes(layout.leaves.items[l]->kernel);
        }

    layout.part_bytes = round_up(used, PAGE) + PAGE; /* a page apart, which prefetchers do not cross */
    return layout;
}

int64_t schedule_workspace_bytes(const schedule *root, thread_grid grid)
{
    arena scratch = {0};
    const workspace_layout layout = workspace_lay_out(&scratch, root);
    int64_t bytes = layout.part_bytes;
    for (int axis = 0; axis < GRID_AXES; axis++)
        bytes *= grid.parts[axis];
    for (int l = 0; l < layout.leaves.count; l++) {
        const kernel_plan *k = layout.leaves.items[l]->kernel;
        bytes += kernel_partial_count(k, grid) * kernel_partial_bytes(k);
    }
    arena_free(&scratch);
    return bytes;
}
