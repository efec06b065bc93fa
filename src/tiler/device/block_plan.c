/* What follows from a block's plan: its vectors, its shared memory and its registers. */
#include "tiler/device/block_plan.h"

#include "loopnest/counting/region.h"

enum {
    MAX_RESIDENTS = 16,
    QUARTERS = 4, /* of a core. Each has its own registers, and holds whole warps */
    REGISTER_UNIT = 8,
    MIN_ALIGNED_BYTES = 64, /* a smaller array may start anywhere; see device_code */
    /* A contraction's totals would double its registers, so up to this length it is one chain, as in a GPU's BLAS. */
    MAX_UNCHAINED_CONTRACTION = 4096,
    MAX_NARROW_CHAINS = 64
};

const bundle_kind *block_thread_order(const block_plan *b)
{
    static const bundle_kind orders[2][BUNDLE_COUNT] = {{BUNDLE_COLUMN, BUNDLE_ROW, BUNDLE_BATCH, BUNDLE_SUM},
                                                        {BUNDLE_SUM, BUNDLE_COLUMN, BUNDLE_ROW, BUNDLE_BATCH}};
    return orders[b->lanes == BUNDLE_SUM];
}

static const array *array_of(const kernel_shape *s, int operand)
{
    return s->nest->references[s->operands[operand].buffer].value->array;
}

bool block_is_buffer(const kernel_shape *s, int operand)
{
    return array_of(s, operand)->strides;
}

static bool is_aligned(const kernel_plan *k, int operand, bundle_kind kind, int width)
{
    const kernel_shape *s = k->shape;
    const kernel_operand *o = &s->operands[operand];
    const int inner = k->bundles[kind].loops[k->bundles[kind].loop_count - 1];
    bool is = width * dtype_bytes(o->type) <= GPU_VECTOR_BYTES && o->offset.constant % width == 0 &&
              kernel_inner_is_multiple(k, kind, width);
    FOR_EACH_LOOP (l, ((s->output_loops | s->sum_loops) & ~LOOP_BIT(inner)) | s->tiling->cut)
        is = is && s->forms[o->offset.form].coefficient[l] % width == 0;
    return is;
}

int block_vector_width(const kernel_plan *k, int operand, bundle_kind kind, int most)
{
    const kernel_operand *o = &k->shape->operands[operand];
    if (kernel_stride(k, kind, o->offset.form) != 1 || block_is_buffer(k->shape, operand) ||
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

static int64_t distance_along(const kernel_plan *k, bundle_kind kind, int operand)
{
    const int64_t stride = abs64(kernel_stride(k, kind, k->shape->operands[operand].offset.form));
    return stride ? stride : NO_LIMIT;
}

static staged_tile tile_at(const kernel_plan *k, const block_plan *b, int operand, int64_t offset)
{
    staged_tile t = {.major = BUNDLE_ROW, .minor = BUNDLE_COLUMN, .offset = offset};
    if (k->shape->sum_loops) {
        t.major = BUNDLE_SUM;
        t.minor = kernel_operand_depends(k, BUNDLE_ROW, operand) ? BUNDLE_ROW : BUNDLE_COLUMN;
    }
    t.along = distance_along(k, t.major, operand) < distance_along(k, t.minor, operand) ? t.major : t.minor;

    const int points = block_points(b, t.major) * block_points(b, t.minor), threads = block_thread_count(b);
    const int64_t most = min64(GPU_VECTOR_BYTES / dtype_bytes(k->shape->type), block_points(b, t.along));
    t.width = block_vector_width(k, operand, t.along, (int)min64(most, max64(points / threads, 1)));
    t.fetches = (int)ceil_div(points / t.width, threads);

    /* Threads that fetch down a column would all meet in one bank. The padding keeps each row's runs aligned. */
    t.stride = block_points(b, t.minor) + (t.along == t.major ? b->run[t.minor] : 0);
    t.elements = (int)round_up((int64_t)t.stride * block_points(b, t.major), GPU_VECTOR_BYTES);
    return t;
}

static int64_t staged_bytes_before(const kernel_plan *k, const block_plan *b, int end)
{
    int64_t elements = 0;
    for (int operand = 1; operand < end; operand++)
        elements += block_stages_operand(b, operand) ? tile_at(k, b, operand, 0).elements : 0;
    return elements * dtype_bytes(k->shape->type) * (block_stages(k, b) > 1 ? 2 : 1);
}

staged_tile block_staged_tile(const kernel_plan *k, const block_plan *b, int operand)
{
    return tile_at(k, b, operand, staged_bytes_before(k, b, operand));
}

int64_t block_shared_bytes(const kernel_plan *k, const block_plan *b)
{
    if (b->threads[BUNDLE_SUM] == 1)
        return staged_bytes_before(k, b, k->shape->operand_count);
    const int64_t bytes = (int64_t)block_thread_count(b) * block_accumulators(b) * dtype_bytes(k->shape->type);
    return round_up(bytes, GPU_VECTOR_BYTES);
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

/* The constants are the least with which ptxas spilled nothing on the tests' random kernels, and some to spare. */
int block_registers(const kernel_plan *k, const block_plan *b)
{
    enum { FIXED = 40, FOR_A_FUNCTION = 32, FOR_A_CONDITION = 2 };
    const kernel_shape *s = k->shape;
    const int words = dtype_bytes(s->type) / 4, total_words = dtype_bytes(block_total_type(k, b)) / 4;
    int registers = FIXED + block_accumulators(b) * (words + (block_chain_stages(k, b) ? total_words : 0));
    int conditions = s->constraints.count;

    bool has_function = false;
    for (int o = 0; o < s->body.count; o++) {
        const operation *op = &s->body.operations[o];
        has_function |= expr_has(op->kind, OP_EXPENSIVE) || op->kind == EXPR_DIVIDE;
        if (op->kind != EXPR_READ || o > s->body.body)
            continue;
        const int operand = s->operand_of[o], guards = s->operands[operand].guards.count;
        int places = 1;
        for (bundle_kind side = BUNDLE_ROW; side <= BUNDLE_COLUMN; side++)
            places *= kernel_operand_depends(k, side, operand) ? b->points[side] : 1;
        if (block_stages_operand(b, operand)) {
            const staged_tile t = tile_at(k, b, operand, 0);
            registers += 2 * places * words + t.fetches * (t.width * words + 3 + guards);
        } else {
            registers += places * (words * b->run[BUNDLE_SUM] + (s->sum_loops ? 2 : 0));
            conditions += guards;
        }
    }
    registers +=
        FOR_A_CONDITION * conditions * (b->points[BUNDLE_ROW] + b->points[BUNDLE_COLUMN]) / (b->staged ? 2 : 1);
    return registers + 2 * s->nest->loop_count + (has_function ? FOR_A_FUNCTION * words : 0);
}

int block_residents(const gpu *g, int threads, int registers, int64_t shared_bytes)
{
    const int64_t warp_bytes = INT64_C(4) * GPU_WARP * round_up(min64(registers, GPU_THREAD_REGISTERS), REGISTER_UNIT);
    const int64_t warps = min64(g->register_bytes / QUARTERS / warp_bytes * QUARTERS, g->core_threads / GPU_WARP);
    const int64_t by_memory = g->l1_bytes * 3 / 4 / max64(shared_bytes, 1);
    return (int)max64(min64(min64(warps / ceil_div(threads, GPU_WARP), by_memory), MAX_RESIDENTS), 1);
}

int block_register_limit(const gpu *g, int threads, int registers, int64_t shared_bytes)
{
    const int64_t warps = block_residents(g, threads, registers, shared_bytes) * ceil_div(threads, GPU_WARP);
    const int64_t words = g->register_bytes / 4 / GPU_WARP / round_up(warps, QUARTERS);
    return (int)min64(words / REGISTER_UNIT * REGISTER_UNIT, GPU_THREAD_REGISTERS);
}

int64_t block_workspace_bytes(const kernel_plan *k)
{
    const int64_t elements =
        bundle_points(k, BUNDLE_BATCH) * bundle_points(k, BUNDLE_ROW) * bundle_points(k, BUNDLE_COLUMN);
    return k->block.splits > 1 ? saturating_mul(k->block.splits, elements * dtype_bytes(k->shape->type)) : 0;
}
