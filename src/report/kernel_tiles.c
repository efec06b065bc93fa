#include "report/kernel_tiles.h"

#include "loopnest/counting/region.h"
#include "report/json.h"
#include "tiler/device/block_plan.h"
#include "tiler/kernel/kernel_choice.h"
#include "tiler/kernel/nest_plan.h"

#include <math.h>

/* The sides, along the shape's loops, of the box that holds so many points of each bundle. */
static json_t *box_sides(const kernel_plan *k, const double points[BUNDLE_COUNT])
{
    double extents[NEST_MAX_LOOPS];
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
        block_box(k, &k->block, b, points[b], extents);

    json_t *sides = json_array();
    FOR_EACH_LOOP (l, k->shape->output_loops | k->shape->sum_loops)
        report_add(sides, NULL, json_integer((json_int_t)ceil(extents[l])));
    return sides;
}

static void add_plan(const kernel_plan *k, json_t *object)
{
    arena scratch = {0};
    k = kernel_plan_unpaired(&scratch, k);
    double block[BUNDLE_COUNT], tile[BUNDLE_COUNT];
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++) {
        block[b] = kernel_block_points(k, b);
        tile[b] = (double)kernel_step_points(k, b);
    }
    report_add(object, "cache_block", box_sides(k, block));
    report_add(object, "register_tile", box_sides(k, tile));
    arena_free(&scratch);
}

static void add_block_plan(const kernel_plan *k, json_t *object)
{
    const block_plan *b = &k->block;
    double block[BUNDLE_COUNT], tile[BUNDLE_COUNT];
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++) {
        block[kind] = block_points(b, kind);
        tile[kind] = kind == BUNDLE_SUM ? b->run[kind] : b->points[kind];
    }
    report_add(object, "block_tile", box_sides(k, block));
    report_add(object, "register_tile", box_sides(k, tile));
    report_add(object, "blocks",
               json_integer(block_output_tiles(k, b) * b->splits * max64(k->shape->tiling->box_count, 1)));
    report_add(object, "threads", json_integer(block_thread_count(b)));
    report_add(object, "splits", json_integer(b->splits));
    report_add(object, "shared_bytes", json_integer(block_needs_of(k, b).shared_bytes));
    report_add(object, "registers", json_integer(block_register_limit(k->machine->gpu, block_needs_of(k, b))));
}

void kernel_tiles_add(const kernel_plan *k, json_t *entry)
{
    const kernel_shape *s = k->shape;
    if (!s->output_loops && !s->sum_loops)
        return;

    json_t *tiles = report_add(entry, "tiles", json_object()), *along = report_add(tiles, "along", json_array());
    FOR_EACH_LOOP (l, s->output_loops | s->sum_loops) {
        json_t *names = report_add(along, NULL, json_array());
        FOR_EACH_LOOP (merged, affine_loops(&s->along[l]))
            report_add(names, NULL, json_string(s->nest->loops[merged].name));
    }

    if (k->machine->gpu) {
        add_block_plan(k, report_add(tiles, "device", json_object()));
        return;
    }

    kernel_plan first = *k;
    kernel_choose_first(&first);
    add_plan(&first, report_add(tiles, "dual", json_object()));
    add_plan(k, report_add(tiles, "refined", json_object()));
}
