/* The cycles of a kernel's arithmetic. A step takes as long as its busiest resource: the vector units, the load ports,
 * the decoder, or the chain of additions into one accumulator. */
#include "tiler/kernel/kernel_cost.h"

#include "loopnest/operations.h"
#include "tiler/kernel/kernel_domain.h"

#include <math.h>

#define ADD_LATENCY 4.4       /* four cycles, which leave no slack */
#define SPREAD_OPERATIONS 0.5 /* a shuffle shares one of its two units with the multiplications */
#define ISSUE_WIDTH 4.5
#define NONZERO_SHARE 0.5 /* after a rectifier */
/* These three rank the tiles of diffusion and of 8th-order waves, in 2 and 3 dimensions, as a Zen 5 does. */
#define KEPT_SHARE 0.75
#define MAX_PREFETCHED_STREAMS 20
#define LANE_TEST_CYCLES 1.0
/* These two rank them as a Zen 3 does, with AVX2. */
#define SPLIT_ROW_CYCLES 7.0
#define LOW_ORDER 2
#define HALF_LINE_CYCLES 2.0 /* on the norms of DenseNet and ConvNeXt */
enum { MAX_STREAMS_IN_A_SET = 8, ADDRESS_REGISTERS = 10, MAX_TILE_OPERATIONS = 600, MAX_STENCIL_OPERATIONS = 270 };

/* A larger tile of a mixed map takes twice as long to compile, and on stencils with AVX-512 was up to a third slower.
 */
enum { MAX_MIXED_ROWS = 2, MAX_MIXED_COLUMNS = 8 };

static int class_of(const kernel_plan *k, const operation *op)
{
    return 2 * !!(op->loops & k->bundles[BUNDLE_ROW].set) + !!(op->loops & k->bundles[BUNDLE_COLUMN].set);
}

static void add_read(arena *a, const kernel_plan *k, layout_cost *layout, int operand, int class)
{
    const kernel_operand *o = &k->shape->operands[operand];
    if (kernel_packs(k, operand) != BUNDLE_COUNT) {
        layout->loads[class] += 1;
        return;
    }
    int64_t stride = kernel_stride(k, k->vector, o->offset.form);
    bool gathered = stride != 0 && !kernel_is_contiguous(k->shape, o, stride);
    const bool is_shuffled = stride == 2 && !o->guards.count && o->type == k->shape->type; /* out of two vectors */
    const int pieces = is_shuffled ? 2 : k->lanes;
    layout->loads[class] += gathered ? pieces : 1;
    layout->arithmetic[class] += gathered ? pieces : o->type != k->shape->type;
    if (k->shape->pairs.unpaired && (!stride || kernel_pair_distance(k->shape, o) != 1)) { /* two loads, and a merge */
        layout->loads[class] += gathered ? pieces : 1;
        layout->arithmetic[class] += stride ? 3 : 6;
    }
    layout->pointers[class] += 1;
    if (kernel_spreads(k->shape, operand)) {
        const bool picks_by_row = kernel_stride(k, BUNDLE_ROW, k->shape->spread.within);
        layout->arithmetic[class] += SPREAD_OPERATIONS;
        layout->temporaries += picks_by_row ? k->shape->spread.width : 1;
    }
    const bundle *rows = &k->bundles[BUNDLE_ROW];
    layout->has_open_rows |=
        rows->loop_count && kernel_coefficient_is_open(k->shape, o->offset.form, rows->loops[rows->loop_count - 1]);
    int64_t spacing = kernel_stride(k, BUNDLE_ROW, o->offset.form) * dtype_bytes(o->type);
    layout->row_spacing = max64(layout->row_spacing, spacing & -spacing);
    int64_t step = class % 2 ? kernel_stride(k, BUNDLE_SUM, o->offset.form) * dtype_bytes(o->type) : 0;
    layout->step_spacing = max64(layout->step_spacing, step & -step);
    if (gathered && class == 3 && !o->guards.count && kernel_stride(k, BUNDLE_ROW, o->offset.form) == 1) {
        layout->transposable = operand;
        layout->transposable_count++;
    }
    for (int g = 0; g < o->guards.count; g++)
        condition_list_add(a, &layout->tests, o->guards.items[g]);
}

static void add_body(arena *a, const kernel_plan *k, layout_cost *layout)
{
    const kernel_shape *s = k->shape;
    bool *used = ARENA_NEW(a, bool, s->body.count);
    int factors[4] = {0}, classes = 0;
    for (int f = 0; f < s->factors.count; f++) {
        int class = class_of(k, &s->body.operations[s->factors.operations[f]]);
        used[s->factors.operations[f]] = true;
        classes += !factors[class];
        layout->arithmetic[class] += factors[class]++ > 0;
    }
    bool fused = k->machine->vector.fused_multiply_add && classes > 1;
    bool ignores_nan = kernel_ignores_nan(k),
         careful = !ignores_nan && (s->nest->reduce == REDUCE_MAX || s->nest->reduce == REDUCE_MIN);
    layout->arithmetic[3] += (careful ? 3 : 1) + classes - 1 - fused;
    layout->temporaries = careful * 2 + (!fused || s->type == DTYPE_I32) + 1;
    layout->shared_values = factors[1] > 0;
    int inner_operations = 0;
    bool holds_one = false; /* see form_sum_beside_extreme */
    for (int o = s->body.count - 1; o >= 0; o--) {
        const operation *op = &s->body.operations[o];
        int class = class_of(k, op);
        if (!used[o] || !op->loops)
            continue;
        layout->arithmetic[class] +=
            ignores_nan && (op->kind == EXPR_MAX || op->kind == EXPR_MIN) ? 1 : operation_cost(&s->body, op);
        if (op->kind == EXPR_READ)
            add_read(a, k, layout, s->operand_of[o], class);
        for (int i = 0; i < expr_operand_count(op->kind); i++) {
            bool shared = class == 3 && class_of(k, &s->body.operations[op->operand[i]]) == 1;
            layout->shared_values += shared && !used[op->operand[i]];
            used[op->operand[i]] = true;
        }
        inner_operations += class == 3 && op->kind != EXPR_READ;
        holds_one |= ignores_nan && class == 3 && (op->kind == EXPR_ADD || op->kind == EXPR_SUBTRACT);
    }
    layout->temporaries += holds_one && k->machine->vector.adds_by_multiplying;
    layout->temporaries += (int)min64(inner_operations / 2, 4);
    layout->shared_values = (int)min64(layout->shared_values, 3);
}

static void add_access(arena *a, const kernel_plan *k, layout_cost *layout, int operand)
{
    const kernel_shape *s = k->shape;
    const kernel_operand *o = &s->operands[operand];
    operand_access made = {.operand = operand, .element = dtype_bytes(o->type)};
    made.packed = operand ? kernel_packs(k, operand) : BUNDLE_COUNT;
    for (int i = 1; i < layout->access_count && made.packed == BUNDLE_COUNT; i++) {
        const kernel_operand *earlier = &s->operands[layout->accesses[i].operand];
        if (earlier->buffer == o->buffer && earlier->offset.form == o->offset.form)
            return;
    }
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
        made.depends[b] = kernel_operand_depends(k, b, operand);
    for (int l = 0; l < s->nest->loop_count; l++) {
        double stride = (double)abs64(s->forms[o->offset.form].coefficient[l]) * made.element;
        if (stride == 0 || s->extent[l] == 1)
            continue;
        int at = made.loop_count++;
        for (; at && made.strides[at - 1] > stride; at--) {
            made.strides[at] = made.strides[at - 1];
            made.loops[at] = made.loops[at - 1];
        }
        made.strides[at] = stride;
        made.loops[at] = (uint8_t)l;
    }
    *ARENA_PUSH(a, layout->accesses, layout->access_count) = made;
}

/* Whether one operand lies in the other's array, so many rows of the tile further on, give or take half a row. */
static bool lies_rows_after(const kernel_plan *k, const kernel_operand *one, const kernel_operand *other, int rows)
{
    int64_t stride = kernel_stride(k, BUNDLE_ROW, one->offset.form);
    if (!k->bundles[BUNDLE_ROW].set)
        stride = k->bundles[BUNDLE_COLUMN].inner;
    return one->buffer == other->buffer && one->offset.form == other->offset.form &&
           2 * abs64(one->offset.constant - other->offset.constant - rows * stride) < abs64(stride);
}

static void count_rows_of_map(const kernel_plan *k, layout_cost *layout)
{
    const kernel_operand *operands = k->shape->operands, *end = operands + k->shape->operand_count;
    for (const kernel_operand *o = operands; o < end; o++) {
        bool is_counted = false, is_read_again = false;
        for (const kernel_operand *other = operands; other < end; other++) {
            is_counted |= other < o && lies_rows_after(k, o, other, 0);
            is_read_again |= lies_rows_after(k, o, other, 1);
        }
        layout->touched_rows += !is_counted;
        layout->own_rows += !is_counted && !is_read_again;

        for (int g = 0; g < o->guards.count; g++)
            layout->lane_tests += !kernel_decides_rows(k, &o->guards.items[g]);
    }
}

layout_cost kernel_layout_cost(arena *a, const kernel_plan *k)
{
    layout_cost layout = {0};
    add_body(a, k, &layout);
    for (int c = 0; c < k->shape->constraints.count && !k->shape->limits.count; c++)
        condition_list_add(a, &layout.tests, k->shape->constraints.items[c]);
    for (int operand = 0; operand < k->shape->operand_count; operand++)
        add_access(a, k, &layout, operand);
    if (!k->shape->sum_loops && !k->shape->constraints.count)
        count_rows_of_map(k, &layout);
    return layout;
}

static double over_places(const double *by_class, double rows, double columns)
{
    return by_class[0] + by_class[1] * columns + by_class[2] * rows + by_class[3] * rows * columns;
}

static int column_width(const kernel_plan *k)
{
    return k->vector == BUNDLE_COLUMN ? k->lanes : 1;
}

/* Along the sum, a step takes little of a line of narrow elements, which must last for the next ones. With i8 on a Zen
 * 3, 12 such lines in a set of 8 take 1.7 times as long as 8 do. */
static bool overfills_set(const kernel_plan *k, const layout_cost *layout)
{
    const cache_level *cache = &k->machine->caches[0];
    const int64_t ways = cache->ways > 0 ? cache->ways : 8;
    for (const operand_access *a = layout->accesses; a < layout->accesses + layout->access_count; a++)
        for (bundle_kind side = BUNDLE_ROW; k->vector == BUNDLE_SUM && a->element <= 2 && side <= BUNDLE_COLUMN;
             side++) {
            const int64_t spacing =
                kernel_stride(k, side, k->shape->operands[a->operand].offset.form) * (int64_t)a->element;
            if (a->operand && spacing && spacing % max64(cache->bytes / ways, 1) == 0 &&
                bundle_tile_points(&k->bundles[side]) > ways)
                return true;
        }
    return false;
}

bool kernel_tile_fits(const kernel_plan *k, const layout_cost *layout)
{
    int64_t rows = bundle_tile_points(&k->bundles[BUNDLE_ROW]);
    int64_t columns = bundle_tile_points(&k->bundles[BUNDLE_COLUMN]) / column_width(k) * k->unroll;
    int64_t registers = rows * columns + (rows > 1) * columns * layout->shared_values + layout->temporaries;
    double operations = over_places(layout->arithmetic, (double)rows, (double)columns) +
                        over_places(layout->loads, (double)rows, (double)columns);
    if (k->shape->is_mixed_map && (rows > MAX_MIXED_ROWS || columns > MAX_MIXED_COLUMNS))
        return false;
    if (overfills_set(k, layout))
        return false;
    const bool guarded_map = layout->tests.count && !k->shape->sum_loops; /* slow to compile, and it reuses little */
    const bool is_stencil = guarded_map || layout->touched_rows > layout->own_rows;
    return rows * columns == 1 || (registers <= k->machine->vector.registers &&
                                   operations <= (is_stencil ? MAX_STENCIL_OPERATIONS : MAX_TILE_OPERATIONS));
}

void bundle_box(const kernel_plan *k, bundle_kind kind, double points, double *extents)
{
    const bundle *b = &k->bundles[kind];
    for (int l = b->loop_count - 1; l >= 0; l--) {
        double extent = (double)k->shape->extent[b->loops[l]];
        extents[b->loops[l]] = points < extent ? points : extent;
        points = points > extent ? points / extent : 1;
    }
}

/* Shares of the steps: those that a tile takes with tests, and those that it skips whole. */
typedef struct {
    double checked, skipped, masked;
} borders;

static borders border_shares(const kernel_plan *k, const layout_cost *layout)
{
    borders shares = {0};
    double extents[NEST_MAX_LOOPS];
    for (bundle_kind b = BUNDLE_ROW; b < BUNDLE_COUNT && layout->tests.count; b++)
        bundle_box(k, b,
                   b != BUNDLE_SUM  ? (double)bundle_tile_points(&k->bundles[b])
                   : k->vector == b ? k->lanes * k->unroll
                                    : 1,
                   extents);
    for (int t = 0; t < layout->tests.count; t++) {
        const condition *test = &layout->tests.items[t];
        double values = 1; /* that the form takes in one step of one tile */
        for (bundle_kind b = BUNDLE_ROW; b < BUNDLE_COUNT; b++)
            for (int l = 0; l < k->bundles[b].loop_count; l++)
                if (k->shape->forms[test->form].coefficient[k->bundles[b].loops[l]])
                    values += extents[k->bundles[b].loops[l]] - 1;
        const bundle *rows = &k->bundles[BUNDLE_ROW];
        double straddling =
            kernel_decides_tile(k, test) ? 0 : fmin((double)(rows->entries - 1) / (double)rows->inner, 1);
        double reached = fmin(test->failing * (values + straddling), 1);
        if (!kernel_decides_rows(k, test))
            shares.masked += reached;
        else if (values > 1)
            shares.checked += reached;
        else {
            shares.skipped += test->failing * (1 - straddling);
            shares.checked += 2 * test->failing * straddling;
        }
    }
    return (borders){fmin(shares.checked, 1), fmin(shares.skipped, 0.9), fmin(shares.masked, 1)};
}

/* Of transposing one column of the tile, on the one port that shuffles. */
static double transposing_cycles(const kernel_plan *k, double rows)
{
    return ceil(rows / k->lanes) * k->lanes * (__builtin_ctz((unsigned)k->lanes) + 0.5);
}

/* Rows a multiple of a way apart share one set of the first cache. If they fill it, every read of them misses. */
static double conflict_cycles(const kernel_plan *k, const layout_cost *layout, double rows)
{
    const cache_level *cache = &k->machine->caches[0];
    double ways = cache->ways > 0 ? cache->ways : 8, way = (double)cache->bytes / ways;
    double in_one_set = rows * fmin((double)layout->row_spacing / way, 1);
    return in_one_set > ways - 1 ? 0.3 * rows : 0;
}

/* A tile of one row does little but read, a stream for each step of its block of the sum. Streams a multiple of a way
 * apart evict each other's lines. With AVX2, matrix-vector products and column sums lose 10 to 30% on 16 such streams
 * beside 8, even in a cache of 12 ways. Vectors of a whole line showed no steady loss. */
static double crowded_stream_cycles(const kernel_plan *k, const layout_cost *layout, double columns)
{
    const cache_level *cache = &k->machine->caches[0];
    const bundle *sum = &k->bundles[BUNDLE_SUM];
    const int64_t way = cache->bytes / (cache->ways > 0 ? cache->ways : 8);
    const bool crowded = k->vector == BUNDLE_COLUMN && !k->bundles[BUNDLE_ROW].set && layout->step_spacing >= way &&
                         sum->chunk > MAX_STREAMS_IN_A_SET && k->machine->vector.bytes < cache->line_bytes;
    return crowded ? columns * k->machine->vector.bytes / cache->line_bytes : 0;
}

/* A stencil's rows share their neighbours. If the first cache keeps those from one row of tiles to the next, more rows
 * in a tile save nothing; if it does not, each tile fetches them all. Past some number of rows at once, the prefetchers
 * lose track of the rest. A stencil of low order waits for its stores, and with vectors shorter than a line each row
 * of the tile leaves a line half stored. */
static double neighbour_cycles(const kernel_plan *k, const layout_cost *layout, double rows, double columns)
{
    const double shared = layout->touched_rows - layout->own_rows, streams = shared + rows * layout->own_rows;
    const double row_bytes = (double)k->bundles[BUNDLE_COLUMN].inner * dtype_bytes(k->shape->type);
    if (shared == 0)
        return 0;

    const bool is_kept = streams * row_bytes <= KEPT_SHARE * (double)k->machine->caches[0].bytes;
    const double lines = (is_kept ? 0 : shared) + fmax(streams - MAX_PREFETCHED_STREAMS, 0);
    const bool splits_lines = k->machine->vector.bytes < KERNEL_LINE && shared <= LOW_ORDER;
    return lines * columns * k->machine->vector.bytes / KERNEL_LINE + (splits_lines ? SPLIT_ROW_CYCLES * rows : 0);
}

/* A map whose tile runs down the rows with less than a line of each stores every line in two visits. */
static double half_line_cycles(const kernel_plan *k, const layout_cost *layout, double rows, double columns)
{
    const int64_t row_bytes = k->bundles[BUNDLE_COLUMN].inner * dtype_bytes(k->shape->type);
    const bool is_plain_map = layout->touched_rows && layout->touched_rows == layout->own_rows &&
                              !layout->transposable && kernel_stores_vectors(k);
    const bool halves_lines = columns * k->machine->vector.bytes < KERNEL_LINE && row_bytes >= KERNEL_LINE;
    return is_plain_map && halves_lines ? HALF_LINE_CYCLES * (rows - 1) : 0;
}

static double step_cycles(const kernel_plan *k, const layout_cost *layout, double rows, double columns)
{
    double row_pointers = k->bundles[BUNDLE_ROW].entries > 1 || layout->has_open_rows ? rows : 1;
    double column_pointers = k->bundles[BUNDLE_COLUMN].entries > 1 ? columns : 1;
    double spilled = fmax(over_places(layout->pointers, row_pointers, column_pointers) - ADDRESS_REGISTERS, 0);
    double arithmetic = over_places(layout->arithmetic, rows, columns) * k->unroll;
    double loads = over_places(layout->loads, rows, columns) * k->unroll + spilled;
    if (layout->transposable && kernel_transposes(k, layout->transposable)) {
        double gathered = layout->transposable_count * columns * rows * k->lanes;
        arithmetic += layout->transposable_count * columns * transposing_cycles(k, rows) - gathered;
        loads += layout->transposable_count * columns * k->lanes - gathered;
    }
    double busiest = fmax(fmax(arithmetic, 1.1 * loads) / 2, (arithmetic + loads + 1) / ISSUE_WIDTH);
    return fmax(busiest, k->shape->sum_loops ? ADD_LATENCY : 0) + 0.1 * loads + conflict_cycles(k, layout, rows) +
           crowded_stream_cycles(k, layout, columns) + neighbour_cycles(k, layout, rows, columns) +
           half_line_cycles(k, layout, rows, columns) + LANE_TEST_CYCLES * layout->lane_tests * rows;
}

/* More for each accumulator that is added to a total in f64: two conversions, and twice the lines. Measured on the
 * filter gradients of MobileNet's depthwise layers. */
static const double WIDENED_STORE_CYCLES = 6;

/* For each accumulator. */
static double store_cycles(const kernel_plan *k, double rows)
{
    const bundle *columns = &k->bundles[BUNDLE_COLUMN];
    if (k->vector == BUNDLE_SUM)
        return 2 + 0.5 * k->unroll;
    if (kernel_transposes(k, 0))
        return (transposing_cycles(k, rows) + 2 * k->lanes) / rows;
    double by_lanes = 8 + 1.5 * k->lanes, partial = k->machine->vector.bytes == 64 ? 2
                                                    : columns->entries > 1         ? by_lanes
                                                                                   : 4;
    if (kernel_interleaves(k))
        return 2.5 + (columns->inner % k->lanes ? by_lanes / (double)ceil_div(columns->inner, k->lanes) : 0);
    if (kernel_stride(k, BUNDLE_COLUMN, k->shape->operands[0].offset.form) != 1)
        return by_lanes;
    return 1.5 + (columns->inner % k->lanes ? partial / (double)ceil_div(columns->inner, k->lanes) : 0);
}

enum { MAX_TILE_KINDS = 6 }; /* the full tile, and a piece for each bit of a number of rows or vectors */

/* The sizes of register tile that run along a side, and how many there are of each. */
typedef struct {
    int count;
    double points[MAX_TILE_KINDS], tiles[MAX_TILE_KINDS];
} tile_kinds;

static tile_kinds tiles_of(const kernel_plan *k, bundle_kind side)
{
    const bundle *b = &k->bundles[side];
    const int64_t full = bundle_tile_points(b), width = side == k->vector ? k->lanes : 1;
    int64_t left = bundle_edge_points(b);
    const double edges = !left ? 0 : b->entries > 1 ? 1 : (double)b->outer;
    tile_kinds kinds = {1, {(double)full}, {(double)bundle_tile_count(b) - edges}};

    const bool in_pieces = kernel_runs_pieces(k, side) && round_up(left, width) < full;
    for (int64_t piece; left > 0; left -= piece) {
        piece = in_pieces ? width << (63 - __builtin_clzll((uint64_t)ceil_div(left, width))) : left;
        kinds.points[kinds.count] = (double)piece;
        kinds.tiles[kinds.count++] = edges;
    }
    return kinds;
}

/* The factor by which limits change the time of the steps, or with a longer cell that of the tiles. */
static double limited_share(const kernel_plan *k, double sum_points, bool steps)
{
    if (!k->shape->limits.count)
        return 1;
    const double points[BUNDLE_COUNT] = {1, (double)bundle_tile_points(&k->bundles[BUNDLE_ROW]),
                                         (double)bundle_tile_points(&k->bundles[BUNDLE_COLUMN]), sum_points};
    domain_shares shares = kernel_domain_shares(k, points);
    return shares.touched + (steps ? 0.3 * shares.checked + 2 * shares.masked : 0.5 * shares.touched);
}

work kernel_core_work(const kernel_plan *k, const layout_cost *layout)
{
    const bundle *sum = &k->bundles[BUNDLE_SUM];
    int64_t width = k->vector == BUNDLE_SUM ? k->lanes * k->unroll : 1;
    double runs = (double)bundle_entry_count(sum), blocks = ceil(runs / (double)sum->block);
    if (kernel_joins_runs(k))
        runs = blocks;
    double steps = (double)sum->outer * (double)ceil_div(sum->inner, width);
    steps *= kernel_skips_zeros(k) ? NONZERO_SHARE : 1;
    double tails = sum->inner % width ? (double)sum->outer : 0;
    borders shares = layout->touched_rows ? (borders){0} : border_shares(k, layout); /* a map has its lane tests */
    const double widening = kernel_widens_sum(k) ? WIDENED_STORE_CYCLES : 0;
    work total = {0};
    const tile_kinds down = tiles_of(k, BUNDLE_ROW), across = tiles_of(k, BUNDLE_COLUMN);
    for (int variant = 0; variant < down.count * across.count; variant++) {
        const int row_kind = variant / across.count, column_kind = variant % across.count;
        double rows = down.points[row_kind], columns = across.points[column_kind];
        double tiles =
            down.tiles[row_kind] * across.tiles[column_kind] * (double)bundle_entry_count(&k->bundles[BUNDLE_BATCH]);
        if (tiles == 0)
            continue;
        columns = ceil(columns / column_width(k));
        double step = step_cycles(k, layout, rows, columns), tests = layout->tests.count;
        double pointers =
            over_places(layout->pointers, k->bundles[BUNDLE_ROW].entries, k->bundles[BUNDLE_COLUMN].entries);
        bool unrolled = kernel_unrolls_run(k);
        double run = (unrolled ? 1.5 : 3) + 0.4 * pointers + tests * (1 + shares.checked * (unrolled ? 1 : rows));
        double slowdown =
            (1 - shares.skipped) * (1 +
                                    (unrolled                             ? 0
                                     : k->bundles[BUNDLE_ROW].entries > 1 ? 0.15
                                                                          : 0.07) *
                                        shares.checked +
                                    (unrolled && k->bundles[BUNDLE_COLUMN].entries == 1 ? 0.3 : 2) * shares.masked);
        total.amount[WORK_STEP] += tiles * (steps * slowdown + 3 * tails) * step;
        total.amount[WORK_TILE] +=
            tiles * (runs * run + blocks * ((k->shape->sum_loops ? 16 : 2) + tests * k->bundles[BUNDLE_ROW].entries +
                                            rows * columns * (store_cycles(k, rows) + widening)));
    }
    total.amount[WORK_STEP] *= limited_share(k, (double)width, true);
    total.amount[WORK_TILE] *= limited_share(k, (double)(sum->block * sum->chunk), false);
    return total;
}

/* As for the whole box, but only where the domain touches it: in the tiles, or where panels are packed, in part of each
 * block. Without a sum, tiles are too small for their shape to save anything. */
static void add_limited_memory_work(const kernel_plan *k, const layout_cost *layout, work *total)
{
    double points[BUNDLE_COUNT];
    bool packs = k->bundles[BUNDLE_ROW].packed || k->bundles[BUNDLE_COLUMN].packed;
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++) {
        const bundle *of = &k->bundles[b];
        double tile = b == BUNDLE_SUM || !k->shape->sum_loops ? 1 : (double)bundle_tile_points(of);
        points[b] = fmax(packs ? (double)(of->block * bundle_tile_points(of)) / 2 : 1, tile);
    }
    double share = kernel_domain_shares(k, points).touched;
    work whole = {0};
    whole.amount[WORK_STEP] = total->amount[WORK_STEP] / share;
    kernel_add_memory_work(k, layout, &whole);
    whole.amount[WORK_STEP] = 0;
    for (size_t kind = 0; kind < sizeof whole.amount / sizeof *whole.amount; kind++)
        total->amount[kind] += share * whole.amount[kind];
}

work kernel_work(const kernel_plan *k, const layout_cost *layout)
{
    work total = kernel_core_work(k, layout);
    double share = 1, threads = 1;
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++) {
        share *= (double)kernel_part_tiles(k, b) / (double)bundle_tile_count(&k->bundles[b]);
        threads *= k->grid.parts[b];
    }
    total.amount[WORK_STEP] *= share;
    total.amount[WORK_TILE] *= share;
    total.amount[WORK_THREAD_START] = threads > 1 ? log2(threads) * (1 + (k->grid.parts[BUNDLE_SUM] > 1)) : 0;
    (k->shape->limits.count ? add_limited_memory_work : kernel_add_memory_work)(k, layout, &total);
    return total;
}
