/* A core is limited by its instructions, by the bytes through its first cache and from the second, by its share of the
 * memory's, and by the latency that its resident blocks leave bare. A norm of the five stands for their overlap. */
#include "tiler/device/block_cost.h"

#include "tiler/device/staged_tile.h"

#include <math.h>

/* In cycles. */
static const double MEMORY_LATENCY = 600, NEAR_LATENCY = 100, BARRIER = 40, BLOCK_START = 30;
/* The first cache looks up one line in a cycle. Memory moves sectors, but is slower where it skips those of a line. */
static const double SKIPPED_SECTOR = 0.15;
/* In instructions. */
static const double ACCESS = 2, TEST = 2, DIGIT = 4, SETUP = 30, STAGE = 10, INTEGER_OPERATION = 4;
static const double ISSUED_WARPS = 4; /* in a cycle */
static const double TYPICAL_GROUP_THREADS = 1024;

/* Of one block, over all its stages. */
typedef struct {
    double arithmetic, reads, instructions; /* of a thread; the second are of staged tiles, and the last all others */
    double shared_cycles, line_cycles;      /* of a warp, in shared memory and in the first cache */
    double read_bytes, written_bytes;       /* from and to the second cache */
    double memory_bytes;                    /* of all blocks. Each array comes once */
} block_work;

typedef struct {
    const kernel_plan *plan;
    const block_plan *block;
    double stages, steps;
    double warp[BUNDLE_COUNT];   /* its threads along each bundle */
    double tile[NEST_MAX_LOOPS]; /* the extents of a stage */
    block_work work;
} model;

static double norm(double x, double y)
{
    return cbrt(x * x * x + y * y * y);
}

/* How often a thread meets something that changes with these loops. */
static double times(const model *m, loop_set loops)
{
    const bundle *bundles = m->plan->bundles;
    double count = loops & bundles[BUNDLE_SUM].set ? m->steps : 1;
    for (bundle_kind side = BUNDLE_ROW; side <= BUNDLE_COLUMN; side++)
        count *= loops & bundles[side].set ? m->block->points[side] : 1;
    return count;
}

/* Finding a point's place takes a division for each loop of its bundle but the outermost. */
static double locating(const model *m, bundle_kind kind, double points)
{
    const double digits = fmax(m->plan->bundles[kind].loop_count - 1, 0) + (m->block->weave[kind] ? 1 : 0);
    return (block_lies_in_one_run(m->plan, m->block, kind) ? 1 : points) * (TEST + DIGIT * digits);
}

static void count_arithmetic(model *m)
{
    const kernel_shape *s = m->plan->shape;
    const block_plan *b = m->block;
    const loop_set all = s->output_loops | s->sum_loops;
    const bool fuses = s->sum_loops && s->body.operations[s->body.body].kind == EXPR_MULTIPLY;
    m->work.arithmetic = s->sum_loops && !fuses ? times(m, all) : 0;
    for (const operation *op = s->body.operations; op < s->body.operations + s->body.count; op++)
        m->work.arithmetic += op->kind == EXPR_READ ? 0 : operation_cost(&s->body, op) * times(m, op->loops);
    m->work.arithmetic *= s->type == DTYPE_I64 ? INTEGER_OPERATION : 1;

    for (bundle_kind kind = 0; kind < BUNDLE_COUNT - (b->staged != 0); kind++) {
        const int together = m->plan->bundles[kind].inner % b->run[kind] ? 1 : b->run[kind];
        m->work.instructions +=
            locating(m, kind, (double)b->points[kind] / together) * (kind == BUNDLE_SUM ? m->stages : 1);
    }
    m->work.instructions += SETUP + m->stages * STAGE + TEST * times(m, all) * (b->staged ? 0 : s->constraints.count);
}

/* Those that one access of a warp touches. */
static double lines_of_warp(const model *m, const operand_access *a, const double points[BUNDLE_COUNT],
                            const staged_tile *t)
{
    double extents[NEST_MAX_LOOPS];
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++)
        block_box(m->plan, m->block, kind, points[kind], extents);
    if (t && t->is_crosswise && points[t->along] < m->block->weave[t->along] * m->block->weave[t->along]) {
        const bundle *woven = &m->plan->bundles[t->along];
        const double inner = extents[woven->loops[woven->loop_count - 1]];
        extents[woven->loops[woven->loop_count - 1]] = extents[woven->loops[woven->loop_count - 2]];
        extents[woven->loops[woven->loop_count - 2]] = inner;
    }
    return fmin(kernel_box_lines(a, extents, GPU_LINE), GPU_WARP);
}

static void count_staged(model *m, const operand_access *a)
{
    const kernel_plan *k = m->plan;
    const block_plan *b = m->block;
    const staged_tile t = block_staged_tile(k, b, a->operand);
    const double fetches = t.fetches * m->stages, element = dtype_bytes(k->shape->type),
                 lanes = fmin(t.lanes, GPU_WARP);
    double warp[BUNDLE_COUNT] = {1, 1, 1, 1};
    warp[t.along] = lanes * t.width;
    warp[t.across] = GPU_WARP / lanes;

    const bool scatters = t.along != t.minor || t.is_crosswise;
    const double passes = (double)block_points(b, t.along) / t.width / t.lanes;
    const bundle_kind side = t.major == BUNDLE_SUM ? t.minor : t.major;
    const double points[] = {passes, t.fetches / passes};
    m->work.instructions += locating(m, side, points[t.along != side]);
    m->work.instructions += k->shape->sum_loops ? m->stages * locating(m, BUNDLE_SUM, points[t.along == side]) : 0;
    m->work.instructions += fetches * (ACCESS +
                                       (t.is_direct ? 0
                                        : scatters  ? t.width
                                                    : 1) +
                                       TEST * k->shape->operands[a->operand].guards.count);
    m->work.line_cycles += fetches * lines_of_warp(m, a, warp, &t);
    m->work.shared_cycles += fetches * fmax(GPU_WARP * element / GPU_SHARED_RATE * t.width * (scatters ? 2 : 1), 1);

    const int run = b->run[t.minor];
    const double reads = times(m, k->bundles[t.major].set | k->bundles[t.minor].set) / run;
    const bool are_paired = m->warp[t.minor] * m->warp[t.major] < GPU_WARP;
    m->work.reads += reads;
    m->work.shared_cycles += reads * fmax(GPU_WARP * run * element / GPU_SHARED_RATE / (are_paired ? 2 : 1), 1);
}

static void count_in_place(model *m, const operand_access *a)
{
    const kernel_plan *k = m->plan;
    const bundle_kind lanes = m->block->lanes;
    loop_set loops = 0;
    double warp[BUNDLE_COUNT];
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++) {
        loops |= a->depends[kind] ? k->bundles[kind].set : 0;
        warp[kind] = m->warp[kind] * (kind == lanes ? m->block->run[kind] : 1);
    }

    const double accesses = times(m, loops) / block_vector_width(k, a->operand, lanes, m->block->run[lanes]);
    m->work.instructions += accesses * (ACCESS + TEST * k->shape->operands[a->operand].guards.count);
    m->work.line_cycles += accesses * lines_of_warp(m, a, warp, NULL);
}

/* Gives whether the block waits for any array but the group's buffers. */
static bool count_accesses(model *m, const layout_cost *layout)
{
    const kernel_shape *s = m->plan->shape;
    bool waits = false;
    for (const operand_access *a = layout->accesses; a < layout->accesses + layout->access_count; a++) {
        (block_stages_operand(m->block, a->operand) ? count_staged : count_in_place)(m, a);
        if (block_is_buffer(s, a->operand))
            continue;
        const double sectors = kernel_box_lines(a, m->tile, GPU_SECTOR) * GPU_SECTOR;
        const double lines = kernel_box_lines(a, m->tile, GPU_LINE) * GPU_LINE;
        const array *of = s->nest->references[s->operands[a->operand].buffer].value->array;
        *(a->operand ? &m->work.read_bytes : &m->work.written_bytes) +=
            sectors * (a->depends[BUNDLE_SUM] ? m->stages : 1);
        m->work.memory_bytes += a->element * (double)array_elements(of) * (1 + SKIPPED_SECTOR * (lines / sectors - 1));
        waits |= a->operand > 0;
    }
    return waits;
}

static model start_model(const kernel_plan *k, const block_plan *b)
{
    model m = {k, b, (double)block_stages(k, b), .warp = {1, 1, 1, 1}};
    m.steps = m.stages * block_steps(k, b) * b->run[BUNDLE_SUM];
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++)
        block_box(k, b, kind, block_points(b, kind), m.tile);

    const thread_digits digits = block_thread_digits(b);
    double lanes = GPU_WARP;
    for (int d = 0; d < BLOCK_THREAD_DIGITS; d++) {
        m.warp[digits.kinds[d]] *= fmin(digits.radices[d], lanes);
        lanes /= fmin(digits.radices[d], lanes);
    }
    return m;
}

static block_cycles cycles_of_tile(const kernel_plan *k, const layout_cost *layout, const block_plan *b,
                                   double *memory_bytes)
{
    const gpu *g = k->machine->gpu;
    model m = start_model(k, b);
    count_arithmetic(&m);
    const double wait = count_accesses(&m, layout) ? MEMORY_LATENCY : NEAR_LATENCY;
    const block_work *w = &m.work;
    *memory_bytes = w->memory_bytes;

    const double warps = (double)ceil_div(block_thread_count(b), GPU_WARP), rounds = log2(b->threads[BUNDLE_SUM]);
    const double lanes = (double)(k->shape->type == DTYPE_F64 ? max64(g->f64_lanes, 1) : g->f32_lanes);
    const double instructions = w->arithmetic + w->reads + w->instructions + rounds * 2 * block_accumulators(b);
    const double issue = warps * fmax(instructions / ISSUED_WARPS, w->arithmetic * GPU_WARP / lanes);
    const double near = warps * (w->shared_cycles + w->line_cycles);
    const double busy = BLOCK_START + norm(norm(issue, near), (w->read_bytes + w->written_bytes) / GPU_L2_RATE);

    /* A staged sum waits for later stages while it works on this one. A warp alone issues every second cycle. */
    const double waits = m.stages * wait, alone = 2 * instructions;
    if (b->staged)
        return (block_cycles){busy,
                              wait + fmax((waits - wait) / fmax(block_depth(k, b) - 1, 1), alone) + m.stages * BARRIER};
    return (block_cycles){busy, NEAR_LATENCY + waits + alone + rounds * BARRIER};
}

double block_launch_seconds(const gpu *g, block_cycles each, double blocks, block_needs needs, double memory_bytes)
{
    const double on_a_core = ceil(blocks / (double)g->cores), waves = ceil(on_a_core / block_residents(g, needs));
    const double cores = norm(on_a_core * each.busy, waves * each.latency) / (double)g->hertz;
    return norm(cores, memory_bytes / (double)g->bytes_per_second) + GPU_LAUNCH_SECONDS;
}

double block_seconds(const kernel_plan *k, const layout_cost *layout, const block_plan *b)
{
    const gpu *g = k->machine->gpu;
    double memory_bytes;
    const block_cycles each = cycles_of_tile(k, layout, b, &memory_bytes);
    const double blocks = (double)block_output_tiles(k, b) * b->splits;
    if (tiling_has_threads(k->shape->tiling))
        return blocks * norm(each.busy, each.latency * block_thread_count(b) / TYPICAL_GROUP_THREADS) /
               (double)g->hertz;

    const double adding_parts =
        GPU_LAUNCH_SECONDS + 2 * (double)block_workspace_bytes(k, b) / (double)g->bytes_per_second;
    const double boxes = (double)max64(k->shape->tiling->box_count, 1);
    return block_launch_seconds(g, each, blocks * boxes, block_needs_of(k, b), memory_bytes) +
           (b->splits > 1 ? adding_parts : 0);
}

double block_modelled_seconds(const kernel_plan *k)
{
    arena scratch = {0};
    const layout_cost layout = kernel_layout_cost(&scratch, k);
    const double seconds = block_seconds(k, &layout, &k->block);
    arena_free(&scratch);
    return seconds;
}

block_cycles block_leaf_cycles(const kernel_plan *k)
{
    arena scratch = {0};
    const layout_cost layout = kernel_layout_cost(&scratch, k);
    double memory_bytes;
    const block_cycles tile = cycles_of_tile(k, &layout, &k->block, &memory_bytes);
    const double tiles = (double)block_output_tiles(k, &k->block);
    arena_free(&scratch);
    return (block_cycles){tiles * tile.busy, tiles * tile.latency + BARRIER};
}
