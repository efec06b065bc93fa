#include "tiler/schedule.h"

#include "base/integer.h"

static void add_leaves(arena *a, const schedule *node, leaf_list *leaves)
{
    if (!node->child_count)
        *ARENA_PUSH(a, leaves->items, leaves->count) = node;
    for (int c = 0; c < node->child_count; c++)
        add_leaves(a, &node->children[c], leaves);
}

leaf_list schedule_leaves(arena *a, const schedule *root)
{
    leaf_list leaves = {0};
    add_leaves(a, root, &leaves);
    return leaves;
}

int64_t schedule_buffer_bytes(const schedule *root)
{
    int64_t bytes = 0;
    for (int b = 0; b < root->buffer_count; b++)
        bytes = max64(bytes, root->buffers[b].offset + root->buffers[b].bytes);
    for (int c = 0; c < root->child_count; c++)
        bytes = max64(bytes, schedule_buffer_bytes(&root->children[c]));
    return bytes;
}
