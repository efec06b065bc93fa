/* An arrangement is rated by a count of its tiles, tables and cache lines. That is far coarser than the time model, but
 * takes under a microsecond. */
#include "exec/built_in/arrangement.h"

#include <math.h>

enum { PAGE = 4096, FOLLOWED_STREAMS = 16 };

/* Cycles, fitted by hand to the benchmark's einsums on a Zen 3. */
enum { CALL = 250, BATCH_ENTRY = 50, TABLE = 25, TABLE_ENTRY = 8, TILE = 20, RUN = 5, PLAIN_RESULT = 6 };
enum { LINE_BLOCK = 50 };
static const double SHARE_OVERLAPPED = 0.85; /* of the sum of arithmetic and memory, that lines take */

/* These are for counts. The C library's, which mind NaN and huge numbers, are calls that would take most of the time.
 */
static inline double rounded_up(double x)
{
    const double whole = (double)(int64_t)x;
    return whole + (whole < x);
}

static inline double lesser(double x, double y)
{
    return x < y ? x : y;
}

static inline double greater(double x, double y)
{
    return x > y ? x : y;
}

/* What a byte costs beside the arithmetic, by the level of memory that holds so many. */
static double cycles_for_a_byte(double bytes)
{
    return bytes < 24e3 ? 0 : bytes < 400e3 ? 0.02 : bytes < 8e6 ? 0.05 : 0.15;
}

/* Of reading an array once. A line is fetched again for each block that takes only a part of it. */
static double pass_cycles(const problem *q, const arrangement *r, int array, const double *block_points)
{
    const int dense = q->densest[array];
    if (dense < 0)
        return 0;
    double covered = 1;
    for (bundle_kind b = BUNDLE_ROW; b < BUNDLE_COUNT; b++) {
        double room = block_points[b];
        for (int k = r->counts[b] - 1; k >= 0 && room > 1; room /= (double)r->loops[r->numbers[b][k--]].extent)
            covered = r->numbers[b][k] == dense ? room : covered;
    }
    const double step = (double)abs64(r->loops[dense].strides[array]) * q->bytes;
    const double apart = covered >= (double)r->loops[dense].extent ? 0 : KERNEL_LINE / covered;
    const double bytes = q->elements[array] * lesser(greater(step, apart), KERNEL_LINE);
    return bytes * cycles_for_a_byte(q->elements[array] * lesser(step, KERNEL_LINE));
}

/* Cuts the outermost loop that gives enough slabs, or else the one that gives most. False if a slab still has more than
 * `most_blocks`. */
static bool cut_long_sum(arrangement *r, double blocks, int64_t run_steps, double most_blocks)
{
    const int count = r->counts[BUNDLE_SUM];
    if (count > built_in_loop_count(r->kind, BUNDLE_SUM))
        return false;
    const int64_t wanted = (int64_t)rounded_up(blocks / MAX_FLOAT_ADDITIONS);
    int64_t slabs = 0;
    for (int k = 0; k < count && slabs < wanted; k++) {
        const int64_t extent = r->loops[r->numbers[BUNDLE_SUM][k]].extent, step = k == count - 1 ? run_steps : 1;
        if (ceil_div(extent, step) <= slabs)
            continue;
        slabs = min64(ceil_div(extent, step), wanted);
        r->slab_loop = k;
        r->slab_extent = round_up(ceil_div(extent, slabs), step);
    }
    return blocks <= most_blocks * (double)slabs;
}

/* The counts of one entry of the batch. The columns and the steps are in vectors where those lie along them. */
typedef struct {
    built_in_blocks blocks;
    double rows, columns, steps, runs;
    double row_tiles, column_tiles, row_blocks, column_blocks, sum_blocks;
    double short_share; /* of the vectors along the columns */
} tally;

static double points_outside(const arrangement *r, bundle_kind b)
{
    double points = 1;
    for (int k = 0; k < r->counts[b] - built_in_loop_count(r->kind, b); k++)
        points *= (double)r->loops[r->numbers[b][k]].extent;
    return points;
}

static tally tally_of(const problem *q, const arrangement *r)
{
    tally t = {.blocks = built_in_blocks_of(r->kind, q->unit, q->lanes), .rows = points_of(r, BUNDLE_ROW)};
    const built_in_blocks *b = &t.blocks;
    const double row = (double)innermost(r, BUNDLE_ROW)->extent, run = (double)innermost(r, BUNDLE_SUM)->extent;
    const int64_t length = innermost(r, BUNDLE_COLUMN)->extent;
    const double lines = points_of(r, BUNDLE_COLUMN) / (double)length, sums = points_of(r, BUNDLE_SUM) / run;
    const double vectors = r->kind->along_sum ? (double)length : rounded_up((double)length / q->lanes);

    t.columns = lines * vectors;
    if (r->kind->packs_columns)
        built_in_fit_blocks(&t.blocks, r->kind, q->lanes, q->bytes, t.columns, (int64_t)run,
                            sums / points_outside(r, BUNDLE_SUM));
    t.short_share = !r->kind->along_sum && (length & (q->lanes - 1)) ? 1 / vectors : 0;
    t.steps = sums * (r->kind->along_sum ? 2 * rounded_up(run / q->lanes / 2) : run);
    t.runs = sums * rounded_up(run / (double)b->run_steps);
    t.row_tiles = r->kind->rows[0] ? rounded_up(t.rows / b->rows) : t.rows / row * rounded_up(row / b->rows);
    t.column_tiles = r->kind->runs_on ? rounded_up(t.columns / b->columns) : lines * rounded_up(vectors / b->columns);
    t.row_blocks = rounded_up(t.row_tiles / (double)b->row_tiles);
    t.column_blocks = rounded_up(t.column_tiles / (double)b->column_tiles);
    const double calls = points_outside(r, BUNDLE_SUM);
    t.sum_blocks = calls * rounded_up(t.runs / calls / (double)b->runs);
    return t;
}

/* Steps that are a multiple of a kilobyte apart crowd into a few sets of the first cache. */
static double slowdown_in_place(const problem *q, const arrangement *r, const tally *t, int array)
{
    const int64_t bytes = abs64(innermost(r, BUNDLE_SUM)->strides[array]) * q->bytes;
    if (bytes <= KERNEL_LINE && array == PRODUCT_FIRST && r->kind->packs_columns && t->column_blocks > 2)
        return 1.03; /* each block of the columns waits for the start of each row */
    if (bytes <= KERNEL_LINE || t->steps / t->sum_blocks <= 8 || q->elements[array] * q->bytes < 24e3)
        return 1;
    return bytes % 1024 == 0 ? 1.6 : t->steps / t->sum_blocks > 64 ? 1.12 : 1.04;
}

static double step_cycles(const problem *q, const arrangement *r, const tally *t)
{
    const built_in_kind *kind = r->kind;
    const double rows = t->rows / t->row_tiles, columns = t->columns / t->column_tiles;
    if (!kind->rows[0])
        return columns * q->lanes * (__builtin_ctz((unsigned)q->lanes) + (rows < q->lanes ? 3 : 0));
    if (!reuses(kind)) {
        const bool gathers = kind->along[PRODUCT_FIRST][BUNDLE_COLUMN] == ALONG_ANY;
        return rows * columns * (gathers ? 6 + 2 * q->lanes : 1);
    }

    const double units = q->unit->fused_multiply_add ? 2 : 1, latency = kind->along_sum ? 2.2 : 4.4;
    const double cycles = greater(greater(rows * columns / units, (rows + columns) / 2), latency);
    if (kind->along_sum)
        return 1.2 * cycles;
    return cycles * (kind->packs_rows ? 1 : slowdown_in_place(q, r, t, PRODUCT_FIRST)) *
           (kind->packs_columns ? 1 : slowdown_in_place(q, r, t, PRODUCT_SECOND));
}

static double packing_cycles(const problem *q, const arrangement *r, const tally *t)
{
    const built_in_kind *kind = r->kind;
    if (!kind->packs_columns)
        return 0;
    const double run = (double)innermost(r, BUNDLE_SUM)->extent;
    double each =
        innermost(r, BUNDLE_COLUMN)->strides[PRODUCT_SECOND] == 1 ? 4 : 4 + (kind->folds ? q->lanes / 2 : 2 * q->lanes);
    if (kind->along[PRODUCT_SECOND][BUNDLE_SUM] == ALONG_ONE)
        each = 3 + ((int64_t)run & (q->lanes - 1) ? 8.0 * q->lanes / run : 0);
    else
        each += 4 * t->short_share;
    return t->steps * (t->row_blocks * t->column_tiles * t->blocks.columns * each + (kind->packs_rows ? t->rows : 0));
}

/* A tile that reads a factor in place from memory, with its steps far apart, follows more streams than the prefetcher
 * does. Packing fetches ahead by itself. */
static double slowdown_of_streams(const problem *q, const arrangement *r, const tally *t, int array)
{
    const bool is_packed = array == PRODUCT_FIRST ? r->kind->packs_rows : r->kind->packs_columns;
    const bool has_many = reuses(r->kind) && !r->kind->along_sum && t->row_tiles > 1 &&
                          t->steps > FOLLOWED_STREAMS * t->sum_blocks &&
                          abs64(innermost(r, BUNDLE_SUM)->strides[array]) * q->bytes >= PAGE / 4;
    return has_many && !is_packed && q->elements[array] * q->bytes >= 8e6 ? 2 : 1;
}

/* Without a register tile, a factor is read at every point. The rows of a block find again what its first has read. */
static double rereading_cycles(const problem *q, const arrangement *r, int array, const double *block_points)
{
    const strided_loop *row = innermost(r, BUNDLE_ROW);
    const double points = product_points(q->product), bytes = q->elements[array] * q->bytes;
    const double fetched =
        row->strides[array] ? points : points / lesser((double)row->extent, block_points[BUNDLE_ROW]);
    const double block_bytes = lesser(bytes, block_points[BUNDLE_COLUMN] * block_points[BUNDLE_SUM] * q->bytes);
    return ((fetched - q->elements[array]) * cycles_for_a_byte(bytes) +
            (points - fetched) * cycles_for_a_byte(block_bytes)) *
           q->bytes / 2;
}

static double memory_cycles(const problem *q, const arrangement *r, const tally *t)
{
    const built_in_blocks *b = &t->blocks;
    const double block_points[BUNDLE_COUNT] = {
        1, (double)(b->row_tiles * b->rows),
        (double)(b->column_tiles * b->columns * (r->kind->along_sum ? 1 : q->lanes)),
        t->steps / t->sum_blocks * (r->kind->along_sum ? q->lanes : 1)};

    /* Between the blocks of its sum, a block of the result stays in a cache unless the batch runs inside. */
    const double batch = points_of(r, BUNDLE_BATCH), result_bytes = q->elements[0] * q->bytes;
    const double again = cycles_for_a_byte(result_bytes / (r->kind->batch_inside ? 1 : batch * t->row_blocks));
    double cycles =
        2 * pass_cycles(q, r, PRODUCT_RESULT, block_points) + 2 * (t->sum_blocks - 1) * result_bytes * again;
    for (int array = PRODUCT_FIRST; array <= PRODUCT_SECOND; array++) {
        const double bytes = q->elements[array] * q->bytes;
        cycles += pass_cycles(q, r, array, block_points) * slowdown_of_streams(q, r, t, array);
        if (reuses(r->kind) && array == PRODUCT_SECOND)
            cycles += (t->row_blocks - 1) * bytes * cycles_for_a_byte(bytes / (r->kind->batch_inside ? 1 : batch));
        if (!reuses(r->kind))
            cycles += rereading_cycles(q, r, array, block_points);
    }
    return cycles;
}

double arrangement_rate(const problem *q, arrangement *r)
{
    const built_in_kind *kind = r->kind;
    const tally t = tally_of(q, r);
    r->blocks = t.blocks;
    const double most_blocks = MAX_FLOAT_ADDITIONS * (reuses(kind) || kind->along_sum ? 1 : 3); /* for short blocks */
    if (q->product->type == DTYPE_F32 && t.sum_blocks > MAX_FLOAT_ADDITIONS &&
        !cut_long_sum(r, t.sum_blocks, t.blocks.run_steps, most_blocks))
        return INFINITY;

    double store = 1.5 + t.short_share * (q->unit->bytes == 64 ? 1 : 8) / (kind->folds ? 2 : 1);
    if (kind->along[0][BUNDLE_COLUMN] != ALONG_ONE)
        store = kind->along_sum ? 5 : 8 + 2 * q->lanes;
    const double tiles = t.row_tiles * t.column_tiles, rows = t.rows / t.row_tiles;
    const double step = step_cycles(q, r, &t) * (kind->runs_on ? 1 : 1 + t.short_share / 2);
    const double work =
        tiles * (t.steps * step + (r->counts[BUNDLE_SUM] ? t.runs * (RUN + rows) + t.sum_blocks * TILE : 4)) +
        t.sum_blocks * t.rows * t.columns * store + packing_cycles(q, r, &t);

    const double blocks = t.row_blocks * t.sum_blocks * t.column_blocks, batch = points_of(r, BUNDLE_BATCH);
    const double entries = t.row_tiles * (kind->rows[0] ? t.blocks.rows : 1) +
                           t.row_blocks * (t.runs + t.sum_blocks * (kind->runs_on ? t.columns : t.column_tiles));
    const double tables = TABLE_ENTRY * entries + TABLE * (t.row_blocks * (1 + t.sum_blocks) + blocks);
    const double outside = points_outside(r, BUNDLE_BATCH);
    return CALL * outside * points_outside(r, BUNDLE_SUM) + batch * work +
           (kind->batch_inside ? outside : batch) * tables + batch * BATCH_ENTRY * (kind->batch_inside ? blocks : 1) +
           memory_cycles(q, r, &t);
}

/* Of the lines that plain loops bring in. The columns read again only what a strip has left in the first cache. */
static double plain_memory_cycles(const problem *q, const arrangement *r, int array, bool has_lines)
{
    const bool sums = r->counts[BUNDLE_SUM] && array != PRODUCT_RESULT;
    int64_t stride = abs64(innermost(r, sums ? BUNDLE_SUM : BUNDLE_ROW)->strides[array]);
    double visits = product_points(q->product) / (array == PRODUCT_RESULT ? points_of(r, BUNDLE_SUM) : 1);
    for (int k = 0; k < r->counts[BUNDLE_COLUMN]; k++) {
        const strided_loop *l = &r->loops[r->numbers[BUNDLE_COLUMN][k]];
        if (!l->strides[array])
            visits /= (double)l->extent;
        else if (has_lines || points_of(r, BUNDLE_SUM) <= PLAIN_STRIP || l->extent >= PLAIN_STRIP / 2)
            stride = min64(stride, abs64(l->strides[array]));
    }
    const double parts = q->product->imaginary[array] ? 2 : 1;
    const double byte = cycles_for_a_byte(q->elements[array] * parts * q->bytes);

    /* A strip across the array's rows is as many streams, and prefetchers follow only a few. */
    const bool crosses =
        r->counts[BUNDLE_COLUMN] && abs64(innermost(r, BUNDLE_ROW)->strides[array]) * q->bytes > PAGE / 16;
    return visits * lesser((double)stride * q->bytes, KERNEL_LINE) * byte * (crosses ? 2 : 1);
}

double arrangement_plain_cycles(const problem *q, const arrangement *r)
{
    const double points = product_points(q->product), results = points / points_of(r, BUNDLE_SUM);
    const double line = (double)innermost(r, BUNDLE_ROW)->extent, run = (double)innermost(r, BUNDLE_SUM)->extent;
    const bool is_complex = q->product->imaginary[PRODUCT_SECOND];
    double cycles = CALL / 2.0 + TILE * results / (r->counts[BUNDLE_COLUMN] ? lesser(line, PLAIN_STRIP) : line);
    if (q->bytes == sizeof(float)) /* each is converted to double */
        cycles += 0.6 * points;
    if (r->counts[BUNDLE_SUM] == 1 && run <= PLAIN_SHORT_SUM)
        cycles += (is_complex ? 2.2 : 0.9) * (points + results);
    else if (r->counts[BUNDLE_SUM])
        cycles += points * ((is_complex ? 1.8 : 1.5) + (r->counts[BUNDLE_SUM] == 1 ? RUN : TILE) / run) +
                  PLAIN_RESULT * results;
    else
        cycles += points * (is_complex ? 2.5 : 1.5);
    for (int array = 0; array < BUILT_IN_ARRAYS; array++)
        cycles += plain_memory_cycles(q, r, array, false) * (array == PRODUCT_RESULT ? 2 : 1); /* as in memory_cycles */
    return cycles;
}

double arrangement_line_cycles(const problem *q, const arrangement *r, lines_kind kind, bool is_abreast, double vectors)
{
    const double results = points_of(r, BUNDLE_ROW) * points_of(r, BUNDLE_COLUMN), terms = points_of(r, BUNDLE_SUM);
    const double row = (double)innermost(r, BUNDLE_ROW)->extent;
    const double strip = r->counts[BUNDLE_COLUMN] ? lesser(row, PLAIN_STRIP) : row;
    double cycles;
    if (kind >= LINES_COMPLEX) {
        const double lines = results / (double)innermost(r, BUNDLE_COLUMN)->extent;
        const double each = kind == LINES_SHORT      ? 1 + terms / 2 + vectors * (terms + 2) / 2
                            : kind == LINES_GATHERED ? 6 + vectors * (2 + q->lanes / 2.0)
                                                     : 3 + terms + vectors * (1.7 * terms + 1);
        cycles = lines * (LINE_BLOCK / strip + each);
    } else {
        const double lines = results * terms / (double)innermost(r, BUNDLE_SUM)->extent;
        cycles = lines * (LINE_BLOCK / strip + (kind == LINES_COMPLEX_DOT ? 9 : 6) + vectors);
    }

    for (int array = 0; array < BUILT_IN_ARRAYS; array++)
        cycles += plain_memory_cycles(q, r, array, true) / (is_abreast && array == PRODUCT_SECOND ? LINES_ABREAST : 1);
    const bool is_shared = points_of(r, BUNDLE_ROW) > 2 || q->product->imaginary[PRODUCT_FIRST];
    return CALL / 2.0 + cycles * (is_shared ? SHARE_OVERLAPPED : 1.5); /* threads can split a sum only in a kernel */
}
