/* What follows from a block's plan: its vectors, its shared memory and its registers. */
#include "tiler/device/block_plan.h"

#include "loopnest/counting/region.h"
#include "tiler/device/staged_tile.h"
#include "tiler/kernel/kernel_cost.h"

enum {
    MAX_RESIDENTS = 16,
    RESERVED_SHARED = 1024, /* for each block */
    QUARTERS = 4,           /* of a core. Each has its own registers, and holds whole warps */
    REGISTER_UNIT = 8,
    MIN_ALIGNED_BYTES = 64, /* a smaller array may start anywhere; see device_code */
    /* A contraction's totals would double its registers, so up to this length it is one chain, as in a GPU's BLAS. */
    MAX_UNCHAINED_CONTRACTION = 4096,
    MAX_NARROW_CHAINS = 64
};

void block_box(const kernel_plan *k, const block_plan *b, bundle_kind kind, double points, double *extents)
{
    const bundle *own = &k->bundles[kind];
    const double side = b->weave[kind] ? fmin(fmax(points / b->weave[kind], 1), b->weave[kind]) : 1;
    bundle_box(k, kind, points / side, extents);
    if (side > 1) {
        const int second = own->loops[own->loop_count - 2];
        extents[second] = fmin(extents[second] * side, (double)k->shape->extent[second]);
    }
}

/* A warp gets 16 bytes for each thread from shared memory in two cycles, not four, if neighbours read the same ones in
 * pairs. So in a staged sum the lowest digit goes down the rows, and the next along the columns. */
thread_digits block_thread_digits(const block_plan *b)
{
    const int *n = b->threads;
    if (b->lanes == BUNDLE_SUM)
        return (thread_digits){{BUNDLE_SUM, BUNDLE_COLUMN, BUNDLE_ROW, BUNDLE_BATCH, BUNDLE_SUM},
                               {n[BUNDLE_SUM], n[BUNDLE_COLUMN], n[BUNDLE_ROW], n[BUNDLE_BATCH], 1}};
    if (!b->staged || b->points[BUNDLE_SUM] == 1 || n[BUNDLE_ROW] == 1)
        return (thread_digits){{BUNDLE_COLUMN, BUNDLE_ROW, BUNDLE_BATCH, BUNDLE_SUM, BUNDLE_SUM},
                               {n[BUNDLE_COLUMN], n[BUNDLE_ROW], n[BUNDLE_BATCH], n[BUNDLE_SUM], 1}};

    const int columns = (int)min64(n[BUNDLE_COLUMN], max64(8, GPU_WARP / n[BUNDLE_ROW]));
    return (thread_digits){{BUNDLE_ROW, BUNDLE_COLUMN, BUNDLE_ROW, BUNDLE_COLUMN, BUNDLE_BATCH},
                           {2, columns, n[BUNDLE_ROW] / 2, n[BUNDLE_COLUMN] / columns, n[BUNDLE_BATCH]}};
}

int block_sharers_apart(const block_plan *b)
{
    return b->lanes == BUNDLE_SUM ? 1 : block_thread_count(b) / b->threads[BUNDLE_SUM];
}

int block_sharers_in_warp(const block_plan *b)
{
    return (int)min64(max64(GPU_WARP / block_sharers_apart(b), 1), b->threads[BUNDLE_SUM]);
}

static const array *array_of(const kernel_shape *s, int operand)
{
    return s->nest->references[s->operands[operand].buffer].value->array;
}

bool block_is_buffer(const kernel_shape *s, int operand)
{
    return array_of(s, operand)->strides;
}

/* Whether a buffer's corner is at a multiple of so many elements, wherever the group's loops have moved it. */
static bool has_aligned_corner(const kernel_shape *s, int operand, int width)
{
    const array *of = array_of(s, operand);
    const affine *subscripts = s->nest->references[s->operand_reference[operand]].subscripts;
    bool has = true;
    for (int axis = 0; of->strides && axis < of->rank; axis++)
        has &= of->strides[axis] % width == 0 || !(affine_loops(&subscripts[axis]) & s->tiling->cut);
    return has;
}

static bool is_aligned(const kernel_plan *k, int operand, bundle_kind kind, int width)
{
    const kernel_shape *s = k->shape;
    const kernel_operand *o = &s->operands[operand];
    const int inner = k->bundles[kind].loops[k->bundles[kind].loop_count - 1];
    bool is = width * dtype_bytes(o->type) <= GPU_VECTOR_BYTES && o->offset.constant % width == 0 &&
              kernel_inner_is_multiple(k, kind, width) && has_aligned_corner(s, operand, width);
    FOR_EACH_LOOP (l, ((s->output_loops | s->sum_loops) & ~LOOP_BIT(inner)) | s->tiling->cut)
        is = is && s->forms[o->offset.form].coefficient[l] % width == 0;
    return is;
}

int block_vector_width(const kernel_plan *k, int operand, bundle_kind kind, int most)
{
    const kernel_operand *o = &k->shape->operands[operand];
    if (kernel_stride(k, kind, o->offset.form) != 1 ||
        array_elements(array_of(k->shape, operand)) < MIN_ALIGNED_BYTES / dtype_bytes(o->type))
        return 1;
    for (int g = 0; g < o->guards.count; g++)
        if (kernel_stride(k, kind, o->guards.items[g].form))
            return 1;

    int width = most;
    while (width > 1 && !is_aligned(k, operand, kind, width))
        width /= 2;
    return width;
}

int block_chain_stages(const kernel_plan *k, const block_plan *b)
{
    const int64_t terms = block_stages(k, b) * b->points[BUNDLE_SUM];
    if (k->shape->type != DTYPE_F32 || k->shape->nest->reduce != REDUCE_SUM ||
        terms <= (b->staged ? MAX_UNCHAINED_CONTRACTION : 2 * ARITHMETIC_CHAIN))
        return 0;
    return (int)ceil_div(b->staged ? ARITHMETIC_CONTRACTION_CHAIN : ARITHMETIC_CHAIN, b->points[BUNDLE_SUM]);
}

dtype block_total_type(const kernel_plan *k, const block_plan *b)
{
    const int chain = block_chain_stages(k, b);
    const bool is_long = chain && block_stages(k, b) / chain > MAX_NARROW_CHAINS;
    return is_long && k->machine->gpu->f64_lanes ? DTYPE_F64 : k->shape->type;
}

/* For the addresses and the elements of a tile that is on its way. */
static int fetching_registers(const kernel_plan *k, const block_plan *b, int operand)
{
    const kernel_operand *o = &k->shape->operands[operand];
    const staged_tile t = block_staged_tile(k, b, operand);
    const bundle_kind side = t.major == BUNDLE_SUM ? t.minor : t.major;
    const int passes = block_points(b, t.along) / t.width / t.lanes,
              places = t.along == side ? passes : t.fetches / passes;
    const int elements = t.is_direct ? 0 : t.fetches * (int)max64(t.width * dtype_bytes(o->type) / 4, t.width);
    return elements + (o->type == k->shape->type ? 2 : 4) + (block_lies_in_one_run(k, b, side) ? 1 : places) * 2 +
           places * o->guards.count;
}

/* The constants are the least with which ptxas spilled nothing on the tests' random kernels, and some to spare. */
static int registers_of(const kernel_plan *k, const block_plan *b)
{
    enum { FIXED = 14, IN_PLACE = 8, FOR_A_FUNCTION = 16, FOR_A_LOOP_OF_TILES = 8 };
    const kernel_shape *s = k->shape;
    const int words = dtype_bytes(s->type) / 4, total_words = dtype_bytes(block_total_type(k, b)) / 4;
    /* A map's results take the registers of what it has read. */
    int registers =
        FIXED + (s->sum_loops ? block_accumulators(b) * (words + (block_chain_stages(k, b) ? total_words : 0)) : 0);
    int conditions = s->constraints.count;

    bool has_function = false;
    for (int o = 0; o < s->body.count; o++) {
        const operation *op = &s->body.operations[o];
        has_function |= expr_has(op->kind, OP_EXPENSIVE) || op->kind == EXPR_DIVIDE;
        if (op->kind != EXPR_READ || o > s->body.body)
            continue;
        const int operand = s->operand_of[o];
        int places = 1;
        for (bundle_kind side = BUNDLE_ROW; side <= BUNDLE_COLUMN; side++)
            places *= kernel_operand_depends(k, side, operand) ? b->points[side] : 1;
        if (block_stages_operand(b, operand)) {
            registers += 3 * places * words / 2 + fetching_registers(k, b, operand);
        } else {
            const int steps = kernel_operand_depends(k, BUNDLE_SUM, operand)
                                  ? (int)min64(b->points[BUNDLE_SUM], max64(b->run[BUNDLE_SUM], 8 / places))
                                  : 1;
            registers += places * words * steps + (s->sum_loops ? 2 : 1);
            conditions += s->operands[operand].guards.count;
        }
    }
    registers += conditions * (b->points[BUNDLE_ROW] +
                               b->points[BUNDLE_COLUMN] / (s->constraints.count ? 1 : b->run[BUNDLE_COLUMN]));
    if (s->sum_loops)
        registers += !b->staged ? IN_PLACE * words : tiling_has_threads(s->tiling) ? FOR_A_LOOP_OF_TILES : 0;
    return registers + __builtin_popcount(s->output_loops | s->sum_loops) + (has_function ? FOR_A_FUNCTION * words : 0);
}

block_needs block_needs_of(const kernel_plan *k, const block_plan *b)
{
    const int threads = block_thread_count(b);
    const int64_t to_meet =
        round_up((int64_t)threads * block_accumulators(b) * dtype_bytes(k->shape->type), GPU_VECTOR_BYTES);
    return (block_needs){threads, registers_of(k, b), b->threads[BUNDLE_SUM] > 1 ? to_meet : block_staged_bytes(k, b)};
}

static block_needs greatest_needs(const schedule *node)
{
    block_needs most = node->kernel ? block_needs_of(node->kernel, &node->kernel->block) : (block_needs){0};
    for (int c = 0; c < node->child_count; c++) {
        const block_needs own = greatest_needs(&node->children[c]);
        most = (block_needs){own.threads, (int)max64(most.registers, own.registers),
                             max64(most.shared_bytes, own.shared_bytes)};
    }
    return most;
}

block_needs block_needs_of_group(const schedule *root)
{
    const block_needs leaves = greatest_needs(root);
    return (block_needs){leaves.threads, leaves.registers + BLOCK_GROUP_REGISTERS,
                         leaves.shared_bytes + schedule_buffer_bytes(root)};
}

int block_residents(const gpu *g, block_needs needs)
{
    const int64_t words = round_up(min64(needs.registers, GPU_THREAD_REGISTERS), REGISTER_UNIT);
    const int64_t warps =
        min64(g->register_bytes / QUARTERS / (4 * words * GPU_WARP) * QUARTERS, g->core_threads / GPU_WARP);
    const int64_t by_memory = max64(g->l1_bytes * 3 / 4, g->shared_bytes) / (needs.shared_bytes + RESERVED_SHARED);
    return (int)max64(min64(min64(warps / ceil_div(needs.threads, GPU_WARP), by_memory), MAX_RESIDENTS), 1);
}

int block_register_limit(const gpu *g, block_needs needs)
{
    const int64_t warps = block_residents(g, needs) * ceil_div(needs.threads, GPU_WARP);
    const int64_t words = g->register_bytes / 4 / GPU_WARP / round_up(warps, QUARTERS);
    return (int)min64(words / REGISTER_UNIT * REGISTER_UNIT, GPU_THREAD_REGISTERS);
}

int64_t block_workspace_bytes(const kernel_plan *k, const block_plan *b)
{
    const int64_t elements =
        block_range(k, b, BUNDLE_BATCH) * block_range(k, b, BUNDLE_ROW) * block_range(k, b, BUNDLE_COLUMN);
    return b->splits > 1 ? saturating_mul(b->splits, elements * dtype_bytes(k->shape->type)) : 0;
}
