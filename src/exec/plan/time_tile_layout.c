#include "exec/plan/time_tile_layout.h"

#include "codegen/lower/lower.h"
#include "exec/runtime_time_tile.h"
#include "tiler/time/time_tile.h"

_Static_assert((int)HBL_TILE_INDICES == (int)TIME_TILE_MAX_INDICES && (int)HBL_TILE_LOOPS == (int)NEST_MAX_LOOPS &&
                   (int)HBL_TILE_REFERENCES == (int)NEST_MAX_REFERENCES,
               "the runtime has room for any tile");

static struct hbl_tile_leaf leaf_layout(arena *a, const schedule *leaf)
{
    const nest *n = leaf->statement;
    int64_t *extents = ARENA_NEW(a, int64_t, n->loop_count);
    for (int l = 0; l < n->loop_count; l++)
        extents[l] = n->loops[l].extent;

    struct hbl_tile_leaf layout = {.loop_count = n->loop_count,
                                   .reference_count = n->reference_count,
                                   .overwrites = !n->accumulates,
                                   .extents = extents,
                                   .arrays = leaf->arrays};
    for (int index = 0; index < leaf->index_count; index++) {
        const schedule_lag *lag = &leaf->lags[index];
        layout.lags[index] = (struct hbl_lag){lag->loop, lag->stride, lag->forward, lag->backward};
    }
    return layout;
}

const struct hbl_time_tile *time_tile_layout(arena *a, const schedule *tile)
{
    struct hbl_tile_leaf *leaves = ARENA_NEW(a, struct hbl_tile_leaf, tile->child_count);
    for (int k = 0; k < tile->child_count; k++)
        leaves[k] = leaf_layout(a, &tile->children[k]);

    struct hbl_time_tile layout = {.index_count = tile->index_count,
                                   .leaf_count = tile->child_count,
                                   .array_count = tile->array_count,
                                   .part_bytes = schedule_workspace_bytes(tile, (thread_grid){{1, 1, 1, 1}}),
                                   .leaves = leaves};
    for (int index = 0; index < tile->index_count; index++) {
        const schedule_skew *s = &tile->skews[index];
        layout.skews[index] =
            (struct hbl_skew){tile->loops[index].step, s->forward, s->backward, s->first, s->end, s->width};
    }
    return ARENA_COPY(a, &layout, 1);
}
