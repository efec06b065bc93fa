/* A core is limited by its instructions, by the bytes through its first cache and from the second, by its share of the
 * memory's, and by the latency that its resident blocks leave bare. A norm of the five stands for their overlap. */
#include "tiler/device/block_cost.h"

#include <math.h>

/* In cycles. */
static const double MEMORY_LATENCY = 600, BARRIER = 40, BLOCK_START = 30;
/* The first cache looks up one line in a cycle. Memory moves sectors, but is slower where it skips those of a line. */
static const double SKIPPED_SECTOR = 0.15;
enum { LINE = 128 };
/* In instructions. */
static const double ACCESS = 2, TEST = 2, DIGIT = 4, SETUP = 30, INTEGER_OPERATION = 4;
static const double ISSUED_WARPS = 4; /* in a cycle */
static const double TYPICAL_GROUP_RESIDENTS = 2;

/* Of one block, over all its stages. */
typedef struct {
    double instructions, arithmetic; /* of a thread; the second are among the first */
    double near_cycles;              /* of a warp, in shared memory and the first cache */
    double far_bytes;
} block_work;

typedef struct {
    const kernel_plan *plan;
    const block_plan *block;
    kernel_plan in_lines; /* on a machine that counts whole lines */
    double stages, steps;
    double tile[BUNDLE_COUNT], warp[BUNDLE_COUNT]; /* the points of a stage, and the threads of a warp */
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

static void count_arithmetic(model *m)
{
    const kernel_shape *s = m->plan->shape;
    const loop_set all = s->output_loops | s->sum_loops;
    const bool fuses = s->sum_loops && s->body.operations[s->body.body].kind == EXPR_MULTIPLY;
    m->work.arithmetic = s->sum_loops && !fuses ? times(m, all) : 0;
    for (const operation *op = s->body.operations; op < s->body.operations + s->body.count; op++)
        m->work.arithmetic += op->kind == EXPR_READ ? 0 : operation_cost(&s->body, op) * times(m, op->loops);
    m->work.instructions += m->work.arithmetic * (s->type == DTYPE_I64 ? INTEGER_OPERATION : 1);

    /* Finding a point's place takes a division for each loop of its bundle but the outermost. */
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++) {
        const bundle *b = &m->plan->bundles[kind];
        const int run = m->block->run[kind];
        const double places = kind != BUNDLE_SUM ? m->block->points[kind] : m->block->staged ? m->stages : m->steps;
        m->work.instructions += places / (b->inner % run ? 1 : run) * (TEST + DIGIT * fmax(b->loop_count - 1, 0));
    }
    m->work.instructions +=
        SETUP + m->stages * ACCESS + TEST * times(m, all) * (m->block->staged ? 0 : s->constraints.count);
}

static void count_staged(model *m, const operand_access *a)
{
    const kernel_plan *k = m->plan;
    const staged_tile t = block_staged_tile(k, m->block, a->operand);
    const double fetches = t.fetches * m->stages, element = dtype_bytes(k->shape->type);
    double warp[BUNDLE_COUNT] = {1, 1, 1, 1};
    warp[t.along] = fmin(m->tile[t.along], GPU_WARP * t.width);
    warp[t.along == t.major ? t.minor : t.major] = GPU_WARP * t.width / warp[t.along];

    const double stores = t.along == t.minor ? 1 : t.width;
    m->work.instructions += fetches * (ACCESS + stores + TEST * (1 + k->shape->operands[a->operand].guards.count));
    m->work.near_cycles +=
        fetches * (kernel_box_bytes(&m->in_lines, a, warp) / LINE + GPU_WARP * t.width * element / GPU_SHARED_RATE);

    const int run = m->block->run[t.minor];
    const double reads = times(m, k->bundles[t.major].set | k->bundles[t.minor].set) / run;
    const double readers = m->warp[t.minor] * m->warp[t.major];
    m->work.instructions += reads;
    m->work.near_cycles += reads * fmax(readers * run * element / GPU_SHARED_RATE, 1);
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
    m->work.near_cycles += accesses * fmax(kernel_box_bytes(&m->in_lines, a, warp) / LINE, 1);
}

/* Gives the bytes from memory, from which each array comes once. */
static double count_accesses(model *m, const layout_cost *layout)
{
    const kernel_shape *s = m->plan->shape;
    double memory_bytes = 0;
    for (const operand_access *a = layout->accesses; a < layout->accesses + layout->access_count; a++) {
        (block_stages_operand(m->block, a->operand) ? count_staged : count_in_place)(m, a);
        if (block_is_buffer(s, a->operand))
            continue;
        const double sectors = kernel_box_bytes(m->plan, a, m->tile),
                     lines = kernel_box_bytes(&m->in_lines, a, m->tile);
        const array *of = s->nest->references[s->operands[a->operand].buffer].value->array;
        m->work.far_bytes += sectors * (a->depends[BUNDLE_SUM] ? m->stages : 1);
        memory_bytes += a->element * (double)array_elements(of) * (1 + SKIPPED_SECTOR * (lines / sectors - 1));
    }
    return memory_bytes;
}

static model start_model(const kernel_plan *k, const block_plan *b)
{
    model m = {k, b, *k, .stages = (double)block_stages(k, b)};
    m.steps = m.stages * b->points[BUNDLE_SUM];
    double lanes = GPU_WARP;
    for (const bundle_kind *kind = block_thread_order(b); kind < block_thread_order(b) + BUNDLE_COUNT; kind++) {
        m.tile[*kind] = block_points(b, *kind);
        m.warp[*kind] = fmin(b->threads[*kind], lanes);
        lanes /= m.warp[*kind];
    }
    return m;
}

double block_seconds(const kernel_plan *k, const layout_cost *layout, const block_plan *b)
{
    const gpu *g = k->machine->gpu;
    model m = start_model(k, b);
    machine with_lines = *k->machine;
    with_lines.caches[0].line_bytes = LINE;
    m.in_lines.machine = &with_lines;
    count_arithmetic(&m);
    const double memory_bytes = count_accesses(&m, layout);

    const int threads = block_thread_count(b);
    const double warps = (double)ceil_div(threads, GPU_WARP), rounds = log2(b->threads[BUNDLE_SUM]);
    const double lanes = (double)(k->shape->type == DTYPE_F64 ? max64(g->f64_lanes, 1) : g->f32_lanes);
    const double instructions = m.work.instructions + rounds * (TEST + 2 * block_accumulators(b));
    const double issue = warps * fmax(instructions / ISSUED_WARPS, m.work.arithmetic * GPU_WARP / lanes);
    const double busy = BLOCK_START + norm(norm(issue, warps * m.work.near_cycles), m.work.far_bytes / GPU_L2_RATE);

    /* A staged sum waits for the next stage while it works on this one. A warp alone issues every second cycle. */
    const double waits = m.stages * MEMORY_LATENCY;
    const double latency = MEMORY_LATENCY + (b->staged ? fmax(waits, 2 * instructions) + m.stages * BARRIER
                                                       : waits + 2 * instructions + rounds * BARRIER);

    const double blocks = (double)block_output_tiles(k, b) * b->splits;
    const double memory = memory_bytes / (double)g->bytes_per_second * (double)g->hertz;
    if (tiling_has_threads(k->shape->tiling))
        return blocks * norm(busy, latency / TYPICAL_GROUP_RESIDENTS) / (double)g->hertz;

    const double each = ceil(blocks / (double)g->cores);
    const double waves = ceil(each / block_residents(g, threads, block_registers(k, b), block_shared_bytes(k, b)));
    const double adding_parts = GPU_LAUNCH_SECONDS + 2 * (double)block_workspace_bytes(k) / (double)g->bytes_per_second;
    return norm(norm(each * busy, waves * latency), memory) / (double)g->hertz + GPU_LAUNCH_SECONDS +
           (b->splits > 1 ? adding_parts : 0);
}

double block_group_seconds(const gpu *g, double core_seconds, double blocks, double memory_bytes)
{
    const double each = ceil(blocks / (double)g->cores) / blocks;
    return norm(each * core_seconds, memory_bytes / (double)g->bytes_per_second) + GPU_LAUNCH_SECONDS;
}

double block_modelled_seconds(const kernel_plan *k)
{
    arena scratch = {0};
    const layout_cost layout = kernel_layout_cost(&scratch, k);
    const double seconds = block_seconds(k, &layout, &k->block);
    arena_free(&scratch);
    return seconds;
}
