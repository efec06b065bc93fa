/* For each layout, the dual LP gives the sides of the block's tile and of each thread's, at a few capacities: a smaller
 * tile moves more, but leaves room for more blocks. The time model picks among those. */
#include "hbl/dual_tile.h"
#include "tiler/device/block_cost.h"
#include "tiler/device/staged_tile.h"
#include "tiler/kernel/kernel_layout.h"

#include <math.h>

enum {
    ACCUMULATOR_WORDS = 128, /* half of a thread's registers */
    MAX_UNSTAGED_TILE = 16,  /* accumulators; half as many if threads share a sum, since they meet in shared memory */
    MAX_UNROLLED_WORK = 512, /* the operations of a register tile, to keep compilers quick */
    MAX_SIDE = 16,
    MIN_STAGE = 4,
    MAX_STAGE = 32,
    MAX_FETCHES = 16,
    MAX_DEPTH = 3,
    MAX_STAGED_TILES = 4,
    MAX_STREAMING_REGISTERS = 64, /* of a leaf, or it would halve the threads that all its group's have */
    MAX_SPLITS = 1024,
    MAX_WORKSPACE = 256 << 20,
    GROUP_SHARE = 4 /* a leaf leaves all but this part of the shared memory to its group's buffers */
};

typedef struct {
    kernel_plan plan, best;
    const gpu *gpu;
    layout_cost layout;
    bool is_leaf; /* one block runs each box */
    int threads;  /* the most; a leaf has them all */
    int weave[BUNDLE_COUNT];
    double least;
} chooser;

static int power_of_two_above(int64_t number, int most)
{
    int power = 1;
    while (power < number && power < most)
        power *= 2;
    return power;
}

static bool fits(const chooser *c, const block_plan *b)
{
    const kernel_plan *k = &c->plan;
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++)
        if (block_points(b, kind) < b->weave[kind] * b->weave[kind])
            return false;
    for (int operand = 1; operand < k->shape->operand_count; operand++)
        if (block_stages_operand(b, operand) && block_staged_tile(k, b, operand).fetches > MAX_FETCHES)
            return false;
    block_needs needs = block_needs_of(k, b);
    const int64_t all = c->gpu->shared_bytes, room = c->is_leaf ? min64(all, GPU_USUAL_SHARED) / GROUP_SHARE : all;
    if (needs.shared_bytes > room)
        return false;

    /* One point to a thread always fits, so that there is a plan. */
    const int64_t places = (int64_t)block_accumulators(b) * b->run[BUNDLE_SUM];
    needs.registers += c->is_leaf ? BLOCK_GROUP_REGISTERS : 0;
    const int limit =
        c->is_leaf && !(b->staged && k->shape->sum_loops) ? MAX_STREAMING_REGISTERS : GPU_THREAD_REGISTERS;
    return (places == 1 && !b->staged) || (places * k->shape->body.count <= MAX_UNROLLED_WORK &&
                                           needs.registers <= min64(block_register_limit(c->gpu, needs), limit));
}

static void weigh(chooser *c, const block_plan *b)
{
    if (block_workspace_bytes(&c->plan, b) > min64(MAX_WORKSPACE, c->gpu->memory_bytes / 16) || !fits(c, b))
        return;
    double seconds = block_seconds(&c->plan, &c->layout, b);
    if (seconds < c->least) {
        c->least = seconds;
        c->best = c->plan;
        c->best.block = *b;
    }
}

/* With the numbers of splits that give each core so many blocks, and with the least that spares a sum its totals. */
static void consider(chooser *c, block_plan b)
{
    static const int on_a_core[] = {1, 2, 3, 4, 6, 8, 12, 16, 32};
    const kernel_plan *k = &c->plan;
    const int64_t stages = block_tiles(k, &b, BUNDLE_SUM), tiles = block_output_tiles(k, &b);
    b.splits = 1;
    weigh(c, &b);
    if (c->is_leaf || k->shape->tiling->box_count)
        return;

    for (size_t n = 0; n < sizeof on_a_core / sizeof *on_a_core; n++) {
        const int64_t wanted = min64(max64(on_a_core[n] * c->gpu->cores / tiles, 1), MAX_SPLITS);
        const int splits = (int)ceil_div(stages, ceil_div(stages, wanted));
        if (splits > b.splits) {
            b.splits = splits;
            weigh(c, &b);
        }
    }
    for (int wanted = 2 * b.splits; block_chain_stages(k, &b) && wanted <= min64(stages, MAX_SPLITS); wanted *= 2) {
        b.splits = (int)ceil_div(stages, ceil_div(stages, wanted));
        weigh(c, &b);
    }
}

/* The LP's face of so many points of the output, rounded to powers of two. A longer side spreads the reads that do not
 * change with it over more points. */
static void dual_sides(const chooser *c, int area, const int most[2], int sides[2])
{
    hbl_face face = {.area = area, .min = {1, 1}, .max = {most[0], most[1]}};
    for (int i = 1; i < c->layout.access_count; i++)
        for (int s = 0; s < 2; s++) {
            const operand_access *a = &c->layout.accesses[i];
            face.weight[s] += !a->depends[BUNDLE_ROW + s] && a->depends[BUNDLE_COLUMN - s] ? a->element : 0;
        }

    double solved[2];
    hbl_dual_face(&face, solved);
    sides[1] = (int)min64(min64(1 << (int)floor(log2(solved[1]) + 0.6), most[1]), area);
    sides[0] = (int)min64(area / sides[1], most[0]);
}

static int vector_lanes(const chooser *c)
{
    return GPU_VECTOR_BYTES / dtype_bytes(c->plan.shape->type);
}

/* In a sum, the reads that one side of the tile shares; in a map, those that lie across the threads. */
static uint32_t operands_to_stage(const kernel_plan *k)
{
    uint32_t staged = 0;
    for (int operand = 1; operand < min64(k->shape->operand_count, BLOCK_MAX_STAGED); operand++) {
        const bool rows = kernel_operand_depends(k, BUNDLE_ROW, operand);
        const bool columns = kernel_operand_depends(k, BUNDLE_COLUMN, operand);
        const int form = k->shape->operands[operand].offset.form;
        const bool gains = k->shape->sum_loops ? rows != columns && kernel_operand_depends(k, BUNDLE_SUM, operand)
                                               : columns && abs64(kernel_stride(k, BUNDLE_ROW, form)) == 1 &&
                                                     abs64(kernel_stride(k, BUNDLE_COLUMN, form)) > 1;
        if (gains && __builtin_popcount(staged) < MAX_STAGED_TILES)
            staged |= UINT32_C(1) << operand;
    }
    return staged;
}

static block_plan start_staged(const chooser *c, uint32_t staged)
{
    block_plan b = {{1, 1, 1, 1},     {1, 1, 1, 1}, {1, 1, 1, 1}, .lanes = BUNDLE_COLUMN,
                    .staged = staged, .splits = 1,  .depth = 2};
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++)
        b.weave[kind] = c->weave[kind];
    return b;
}

/* More than two stages help only if no tile has to wait in registers. */
static void try_depths(chooser *c, block_plan b, int most)
{
    for (int operand = 1; operand < c->plan.shape->operand_count; operand++)
        most = block_stages_operand(&b, operand) && !block_staged_tile(&c->plan, &b, operand).is_direct ? 2 : most;
    for (b.depth = 2; b.depth <= max64(min64(most, block_tiles(&c->plan, &b, BUNDLE_SUM)), 2); b.depth++)
        consider(c, b);
}

static void try_staged_sides(chooser *c, block_plan b, int threads, int accumulators, const int tile[2])
{
    int own[2];
    dual_sides(c, accumulators, (int[]){(int)min64(tile[0], MAX_SIDE), (int)min64(tile[1], MAX_SIDE)}, own);
    if (own[0] * own[1] < accumulators)
        return;
    for (int s = 0; s < 2; s++) {
        b.points[BUNDLE_ROW + s] = own[s];
        b.threads[BUNDLE_ROW + s] = tile[s] / own[s];
        b.run[BUNDLE_ROW + s] = (int)min64(own[s], vector_lanes(c));
    }
    b.threads[BUNDLE_COLUMN] = threads / b.threads[BUNDLE_ROW];
    if (!c->plan.shape->sum_loops) {
        b.run[BUNDLE_ROW] = b.run[BUNDLE_COLUMN] = 1; /* so that the lanes of a warp read different banks */
        consider(c, b);
    }
    for (int stage = MIN_STAGE; c->plan.shape->sum_loops && stage <= MAX_STAGE; stage *= 2) {
        b.points[BUNDLE_SUM] = stage;
        try_depths(c, b, c->is_leaf ? 2 : MAX_DEPTH);
    }
}

/* The LP knows nothing of the edges, at which a tile that is twice as high or as wide may waste less. */
static void try_staged_tile(chooser *c, uint32_t staged, int threads, int accumulators)
{
    const block_plan b = start_staged(c, staged);
    int most[2], tile[2];
    for (int s = 0; s < 2; s++)
        most[s] = power_of_two_above(block_range(&c->plan, &b, BUNDLE_ROW + s), threads * MAX_SIDE);
    dual_sides(c, threads * accumulators, most, tile);
    if (tile[0] * tile[1] < threads * accumulators && (accumulators > 1 || (!c->is_leaf && threads > GPU_WARP)))
        return;

    try_staged_sides(c, b, threads, accumulators, tile);
    for (int s = 0; s < 2; s++) {
        int other[2];
        other[s] = tile[s] / 2;
        other[!s] = tile[!s] * 2;
        const int64_t range = block_range(&c->plan, &b, BUNDLE_ROW + s);
        if (other[s] && other[!s] <= most[!s] &&
            (tile[s] > tile[!s] || round_up(range, other[s]) < round_up(range, tile[s])))
            try_staged_sides(c, b, threads, accumulators, other);
    }
}

static void try_staging(chooser *c)
{
    const uint32_t staged = c->plan.vector == BUNDLE_COLUMN ? operands_to_stage(&c->plan) : 0;
    const int fewest = c->is_leaf ? c->threads : (int)min64(GPU_WARP, c->threads);
    const int most =
        c->plan.shape->sum_loops ? ACCUMULATOR_WORDS * 4 / dtype_bytes(c->plan.shape->type) : MAX_UNSTAGED_TILE;
    for (int threads = c->threads; staged && threads >= fewest; threads /= 2)
        for (int accumulators = most; accumulators >= 1; accumulators /= 2)
            try_staged_tile(c, staged, threads, accumulators);
}

/* The place in a bundle of a loop along which a staged operand is contiguous, other than the innermost; or -1. */
static int crossing_place(const kernel_plan *k, bundle_kind kind)
{
    const bundle *b = &k->bundles[kind];
    const uint32_t staged = operands_to_stage(k);
    for (int operand = 1; operand < min64(k->shape->operand_count, BLOCK_MAX_STAGED); operand++)
        for (int place = 0; staged >> operand & 1 && place < b->loop_count - 1; place++)
            if (k->shape->forms[k->shape->operands[operand].offset.form].coefficient[b->loops[place]] == 1)
                return place;
    return -1;
}

/* If two arrays are contiguous along different loops of one bundle, a tile needs runs along both. */
static void try_weaving(chooser *c)
{
    const kernel_plan before = c->plan;
    const kernel_shape *s = before.shape;
    bool is_plain = s->sum_loops && before.vector == BUNDLE_COLUMN && !c->is_leaf && !s->tiling->box_count &&
                    !s->constraints.count && !s->limits.count;
    for (int operand = 0; operand < s->operand_count; operand++)
        is_plain &= !s->operands[operand].guards.count;

    for (bundle_kind kind = BUNDLE_ROW; is_plain && kind < BUNDLE_COUNT; kind++) {
        const int place = crossing_place(&before, kind);
        if (place < 0)
            continue;
        bundle *b = &c->plan.bundles[kind];
        const uint8_t second = b->loops[place];
        for (int later = place; later < b->loop_count - 2; later++)
            b->loops[later] = b->loops[later + 1];
        b->loops[b->loop_count - 2] = second;
        for (c->weave[kind] = 4; c->weave[kind] <= min64(min64(b->inner, s->extent[second]), 8); c->weave[kind] *= 2)
            try_staging(c);
        c->weave[kind] = 0;
        c->plan = before;
    }
}

/* The threads that the other bundles leave go to the columns, the rows and the batch, as far as those are long. */
static void fill_threads(const kernel_plan *k, block_plan *b, int all, bool needs_all)
{
    for (int kind = b->lanes == BUNDLE_SUM ? BUNDLE_COLUMN : BUNDLE_ROW; kind >= BUNDLE_BATCH; kind--)
        b->threads[kind] =
            power_of_two_above(ceil_div(block_range(k, b, kind), b->points[kind]), all / block_thread_count(b));
    if (needs_all)
        b->threads[BUNDLE_BATCH] *= all / block_thread_count(b);
}

/* A thread takes consecutive points only if that lets it move vectors. */
static int run_along_lanes(const chooser *c, int most)
{
    int run = 1;
    for (int operand = 0; operand < c->plan.shape->operand_count; operand++) {
        const int width = block_vector_width(&c->plan, operand, c->plan.vector, most);
        if (width == 1 && block_is_buffer(c->plan.shape, operand) &&
            kernel_operand_depends(&c->plan, c->plan.vector, operand))
            return 1; /* or a warp would meet itself in a bank */
        run = (int)max64(run, width);
    }
    return run;
}

static void try_threads(chooser *c, block_plan tile, int lane_threads, int sum_threads)
{
    const kernel_plan *k = &c->plan;
    block_plan b = tile;
    b.threads[BUNDLE_SUM] = sum_threads;
    b.threads[b.lanes] = lane_threads;
    fill_threads(k, &b, c->threads, c->is_leaf);
    if (b.threads[BUNDLE_SUM] > 1 && block_accumulators(&b) > MAX_UNSTAGED_TILE / 2)
        return;

    /* A stage has enough loads to keep the memory busy, or all of a short sum. */
    const int run = b.run[BUNDLE_SUM];
    const int64_t steps = ceil_div(bundle_points(k, BUNDLE_SUM), (int64_t)b.threads[BUNDLE_SUM] * run);
    const int64_t most = max64(MAX_STAGE / (run * block_accumulators(&b)), 1);
    b.points[BUNDLE_SUM] = run * (int)(steps <= most ? steps : max64(most / 2, 1));
    consider(c, b);
}

static void try_in_place(chooser *c, int accumulators, int run)
{
    const kernel_plan *k = &c->plan;
    block_plan b = {{1, 1, 1, 1}, {1, 1, 1, 1}, {1, 1, 1, 1}, .lanes = k->vector};
    b.run[b.lanes] = b.points[b.lanes] = run;
    int most[2], own[2];
    for (int s = 0; s < 2; s++)
        most[s] = power_of_two_above(ceil_div(bundle_points(k, BUNDLE_ROW + s), b.points[BUNDLE_ROW + s]), MAX_SIDE);
    dual_sides(c, accumulators, most, own);
    b.points[BUNDLE_ROW] *= own[0];
    b.points[BUNDLE_COLUMN] *= own[1];
    if (own[0] * own[1] < accumulators || block_accumulators(&b) > MAX_UNSTAGED_TILE)
        return;

    const int all = c->threads;
    const int widest = power_of_two_above(ceil_div(bundle_points(k, b.lanes), b.points[b.lanes]), all);
    const int deepest = b.lanes == BUNDLE_SUM ? 1 : power_of_two_above(bundle_points(k, BUNDLE_SUM), all);
    for (int lane_threads = widest; lane_threads >= 1; lane_threads /= 2)
        for (int sum_threads = 1; sum_threads <= deepest && sum_threads * lane_threads <= all; sum_threads *= 2)
            try_threads(c, b, lane_threads, sum_threads);
}

void block_choose(kernel_plan *k)
{
    arena scratch = {0};
    chooser c = {.gpu = k->machine->gpu, .is_leaf = tiling_has_threads(k->shape->tiling), .least = INFINITY};
    c.threads = (int)(c.is_leaf ? c.gpu->block_threads : min64(c.gpu->block_threads, GPU_USUAL_THREADS));
    int count;
    const kernel_plan *layouts = kernel_layouts(&scratch, k->shape, k->machine, &count);
    for (const kernel_plan *layout = layouts; layout < layouts + count; layout++) {
        c.plan = *layout;
        c.plan.threads = k->threads;
        c.layout = kernel_layout_cost(&scratch, &c.plan);
        try_staging(&c);
        try_weaving(&c);

        const int run = run_along_lanes(&c, vector_lanes(&c));
        for (int accumulators = 1; accumulators <= MAX_UNSTAGED_TILE; accumulators *= 2)
            try_in_place(&c, accumulators, run);
        if (run > 1)
            try_in_place(&c, 1, 1);
    }
    *k = c.best;
    arena_free(&scratch);
}

/* Threads share the parts until the cores are full, or each has only a few. */
block_plan block_plan_of_parts(const kernel_plan *k)
{
    enum { FEW_PARTS = 4, LEAST_LANES = 4 };
    const gpu *g = k->machine->gpu;
    const int all = (int)min64(g->block_threads, GPU_USUAL_THREADS), splits = k->block.splits;
    block_plan b = {{1, 1, 1, 1}, {1, 1, 1, 1}, {1, 1, 1, 1}, .lanes = BUNDLE_COLUMN, .splits = 1};
    for (bundle_kind kind = 0; kind < BUNDLE_SUM; kind++)
        b.weave[kind] = k->block.weave[kind];
    const int run = GPU_VECTOR_BYTES / dtype_bytes(k->shape->type);
    b.run[BUNDLE_COLUMN] = b.points[BUNDLE_COLUMN] = kernel_inner_is_multiple(k, BUNDLE_COLUMN, run) ? run : 1;

    const int64_t runs = block_output_tiles(k, &b);
    const int64_t wanted = min64(g->cores * g->core_threads / 2 / runs, splits / FEW_PARTS);
    b.threads[BUNDLE_SUM] = power_of_two_above(max64(wanted, ceil_div(splits, ARITHMETIC_CHAIN)),
                                               (int)max64(all / min64(runs, LEAST_LANES), 1));
    b.threads[BUNDLE_COLUMN] = power_of_two_above(block_tiles(k, &b, BUNDLE_COLUMN), all / block_thread_count(&b));
    fill_threads(k, &b, all, false);
    return b;
}
