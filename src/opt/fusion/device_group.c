/* The search knows footprints, but not that a block's tiles are powers of two, nor that short slabs leave it waiting.
 * So its steps are rounded, and then doubled and halved while the blocks' model gains. */
#include "opt/fusion/device_group.h"

#include "tiler/device/block_plan.h"

#include <limits.h>
#include <math.h>

static const double MIN_GAIN = 0.02;

/* Of one core, for all the node's slabs. `room` is the shared memory that the buffers leave. */
static double core_seconds(const schedule *node, int64_t room)
{
    const kernel_plan *k = node->kernel;
    if (k) {
        const tiling *boxes = k->shape->tiling;
        const bool keeps_digits =
            k->shape->type != DTYPE_F32 || boxes->boxes_per_element <= ARITHMETIC_CONTRACTION_CHAIN;
        return block_shared_bytes(k, &k->block) <= room && !boxes->splits_sum && keeps_digits
                   ? block_modelled_seconds(k)
                   : INFINITY;
    }

    double seconds = 0;
    for (int c = 0; c < node->child_count; c++)
        seconds += core_seconds(&node->children[c], room);
    for (const schedule_loop *l = node->loops; l < node->loops + node->loop_count; l++)
        seconds *= (double)ceil_div(node->indices[schedule_loop_index(l)].extent, l->step);
    return seconds;
}

/* An array that a second leaf reads is still in the cache, if that holds the slabs of all the blocks that are running.
 */
static double memory_bytes(arena *a, const fused_group *made, const gpu *g)
{
    enum { TYPICAL_RESIDENTS = 4 };
    const leaf_list leaves = schedule_leaves(a, &made->root);
    double once = 0, again = 0;
    for (int number = 0; number < made->root.array_count; number++) {
        const array *of = made->arrays[number]->array;
        int users = 0;
        for (const schedule **leaf = leaves.items; leaf < leaves.items + leaves.count; leaf++) {
            bool uses = false;
            for (int r = 0; r < (*leaf)->statement->reference_count; r++)
                uses |= (*leaf)->arrays[r] == number;
            users += uses;
        }
        once += (double)array_elements(of) * dtype_bytes(of->type);
        again += (double)array_elements(of) * dtype_bytes(of->type) * (users - 1);
    }
    const double running = once * fmin((double)(TYPICAL_RESIDENTS * g->cores) / made->root.max_parts, 1);
    return once + again * fmin(fmax(2 * running / (double)g->l2_bytes - 0.5, 0), 1);
}

static double fused_seconds(const chosen_group *chosen, group_target target)
{
    const gpu *g = target.machine->gpu;
    arena scratch = {0};
    fusion own = *chosen->draft.fusion;
    chosen_group trial = *chosen;
    own.arena = &scratch;
    trial.draft.fusion = &own;

    fused_group made;
    double seconds = INFINITY;
    if (group_schedule(&trial, target, &made) && made.root.max_parts < INT_MAX) {
        seconds = core_seconds(&made.root, g->shared_bytes - schedule_buffer_bytes(&made.root));
        seconds = block_group_seconds(g, seconds, made.root.max_parts, memory_bytes(&scratch, &made, g));
    }
    arena_free(&scratch);
    return seconds;
}

static double seconds_apart(const fused_group *made, const machine *m)
{
    arena scratch = {0};
    double seconds = 0;
    const leaf_list leaves = schedule_leaves(&scratch, &made->root);
    for (const schedule **leaf = leaves.items; leaf < leaves.items + leaves.count; leaf++) {
        const kernel_shape *whole =
            kernel_shape_make(&scratch, (*leaf)->statement, (*leaf)->kernel->shape->limits.count);
        seconds += block_modelled_seconds(kernel_plan_make(&scratch, whole, m, m->cores, NULL));
    }
    arena_free(&scratch);
    return seconds;
}

/* Gives the new time. */
static double change_step(chosen_group *best, group_target target, int number, bool doubles, double least)
{
    for (chosen_group trial = *best;;) {
        band *own = &trial.draft.bands[number];
        own->step = doubles ? 2 * own->step : own->step / 2;
        const double seconds = own->step && own->step < own->index.extent ? fused_seconds(&trial, target) : INFINITY;
        if (seconds >= (1 - MIN_GAIN) * least)
            return least;
        least = seconds;
        *best = trial;
    }
}

bool device_group_schedule(const chosen_group *chosen, group_target target, fused_group *made)
{
    chosen_group best = *chosen;
    for (band *b = best.draft.bands; b < best.draft.bands + best.draft.band_count; b++)
        b->step = INT64_C(1) << (int)log2((double)b->step);

    double least = fused_seconds(&best, target);
    for (int number = best.draft.band_count - 1; number >= 0; number--) {
        const double before = least;
        least = change_step(&best, target, number, true, least);
        if (least == before)
            least = change_step(&best, target, number, false, least);
    }
    return least < INFINITY && group_schedule(&best, target, made) && least < seconds_apart(made, target.machine);
}
