/* The search knows footprints, but not that a block's tiles are powers of two, nor that short slabs leave it waiting.
 * So its steps are rounded, and then doubled and halved while the blocks' model gains, for each size of block. */
#include "opt/fusion/device_group.h"

#include "tiler/device/block_cost.h"

#include <limits.h>
#include <math.h>

static const double MIN_GAIN = 0.02;

/* For all the node's slabs. */
static block_cycles cycles_of(const schedule *node)
{
    const kernel_plan *k = node->kernel;
    if (k) {
        const tiling *boxes = k->shape->tiling;
        const bool keeps_digits =
            k->shape->type != DTYPE_F32 || boxes->boxes_per_element <= ARITHMETIC_CONTRACTION_CHAIN;
        return !boxes->splits_sum && keeps_digits ? block_leaf_cycles(k) : (block_cycles){INFINITY, INFINITY};
    }

    double slabs = 1;
    for (const schedule_loop *l = node->loops; l < node->loops + node->loop_count; l++)
        slabs *= (double)ceil_div(node->indices[schedule_loop_index(l)].extent, l->step);
    block_cycles all = {0, 0};
    for (int c = 0; c < node->child_count; c++) {
        const block_cycles own = cycles_of(&node->children[c]);
        all = (block_cycles){all.busy + slabs * own.busy, all.latency + slabs * own.latency};
    }
    return all;
}

/* An array that a second leaf reads is still in the cache, if that holds the slabs of all the blocks that are running.
 */
static double memory_bytes(arena *a, const fused_group *made, const gpu *g, int residents)
{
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
    const double running = once * fmin((double)(residents * g->cores) / made->root.max_parts, 1);
    return once + again * fmin(fmax(2 * running / (double)g->l2_bytes - 0.5, 0), 1);
}

static bool has_contraction(const schedule *node)
{
    bool has = node->kernel && node->kernel->shape->sum_loops && __builtin_popcount(node->kernel->block.staged) > 1;
    for (int c = 0; c < node->child_count; c++)
        has |= has_contraction(&node->children[c]);
    return has;
}

/* A block that is larger than usual has its core nearly to itself, and leaves the arithmetic idle between its leaves.
 * That pays for a long row, which would otherwise come from memory again, but the model is too rough to say when it
 * does for a contraction. */
static bool fits(const gpu *g, const schedule *root, block_needs needs)
{
    if (needs.threads <= GPU_USUAL_THREADS && needs.shared_bytes <= min64(g->shared_bytes, GPU_USUAL_SHARED))
        return true;
    return needs.shared_bytes <= g->shared_bytes && needs.registers <= block_register_limit(g, needs) &&
           !has_contraction(root);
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
        const block_needs needs = block_needs_of_group(&made.root);
        const block_cycles all = cycles_of(&made.root);
        const double blocks = made.root.max_parts, bytes = memory_bytes(&scratch, &made, g, block_residents(g, needs));
        if (fits(g, &made.root, needs))
            seconds =
                block_launch_seconds(g, (block_cycles){all.busy / blocks, all.latency / blocks}, blocks, needs, bytes);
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
        if (!own->step || own->step >= own->index.extent)
            return least;
        const double seconds = fused_seconds(&trial, target);
        if (seconds < (1 - MIN_GAIN) * least) {
            least = seconds;
            *best = trial;
        } else if (doubles || least < INFINITY) { /* else the buffers may fit once they are halved again */
            return least;
        }
    }
}

/* Gives the time. */
static double choose_steps(chosen_group *best, group_target target)
{
    double least = fused_seconds(best, target);
    for (int number = best->draft.band_count - 1; number >= 0; number--) {
        const double before = least;
        least = change_step(best, target, number, true, least);
        if (least == before)
            least = change_step(best, target, number, false, least);
    }
    return least;
}

static group_target with_threads(arena *a, group_target target, int64_t threads)
{
    machine *m = ARENA_COPY(a, target.machine, 1);
    gpu *g = ARENA_COPY(a, m->gpu, 1);
    g->block_threads = min64(threads, g->block_threads);
    m->gpu = g;
    target.machine = m;
    return target;
}

bool device_group_schedule(const chosen_group *chosen, group_target target, fused_group *made)
{
    static const int sizes[] = {GPU_USUAL_THREADS, GPU_USUAL_THREADS / 2, 2 * GPU_USUAL_THREADS, 4 * GPU_USUAL_THREADS};
    chosen_group best = *chosen;
    for (band *b = best.draft.bands; b < best.draft.bands + best.draft.band_count; b++)
        b->step = INT64_C(1) << (int)log2((double)b->step);

    group_target best_target = target;
    double least = INFINITY;
    for (size_t n = 0; n < sizeof sizes / sizeof *sizes && (!n || sizes[n] <= target.machine->gpu->block_threads);
         n++) {
        const group_target own = with_threads(chosen->draft.fusion->arena, target, sizes[n]);
        chosen_group trial = best;
        const double seconds = choose_steps(&trial, own);
        if (seconds < (1 - MIN_GAIN) * least) {
            least = seconds;
            best = trial;
            best_target = own;
        }
    }
    return least < INFINITY && group_schedule(&best, best_target, made) && least < seconds_apart(made, target.machine);
}
