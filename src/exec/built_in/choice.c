/* Each kind of kernel says which loops can be its rows, columns, batch and sum. The kinds that fit a product's strides
 * are rated by a count of their tiles, tables and cache lines. That is far coarser than the time model, but a thousand
 * times quicker than a search under it. */
#include "exec/built_in/product.h"

#include <math.h>
#include <string.h>

/* No element of an f32 result takes more additions than this in a row; see kernel_widens_sum. */
enum { MAX_FLOAT_BLOCKS = 128 };
enum { MAX_PLAIN_POINTS = 128, STREAMED_COLUMNS = 256, SQUARE_SIDE = 32, MAX_SUM_ORDERS = 3 };

/* Cycles, fitted by hand to the benchmark's einsums on a Zen 3. */
enum { CALL = 250, BATCH_ENTRY = 50, TABLE = 25, TABLE_ENTRY = 8, TILE = 20, RUN = 5, PLAIN_RESULT = 6 };

/* A product's loops in bundles, the outermost of each first. */
typedef struct {
    const built_in_kind *kind;
    const strided_loop *loops;
    int counts[BUNDLE_COUNT];
    uint8_t numbers[BUNDLE_COUNT][PRODUCT_MAX_LOOPS];
    int slab_loop;
    int64_t slab_extent;
    double cycles;
} arrangement;

typedef struct {
    const strided_product *product;
    const vector_unit *unit;
    int bytes, lanes;
    double elements[BUILT_IN_ARRAYS];
    int densest[BUILT_IN_ARRAYS]; /* the loop of each array's shortest stride, or -1 */
} problem;

double product_points(const strided_product *p)
{
    double points = 1;
    for (int l = 0; l < p->loop_count; l++)
        points *= (double)p->loops[l].extent;
    return points;
}

static bool continues(const strided_loop *outer, const strided_loop *inner)
{
    for (int array = 0; array < BUILT_IN_ARRAYS; array++) {
        int64_t span;
        if (!checked_mul(inner->strides[array], inner->extent, &span) || span != outer->strides[array])
            return false;
    }
    return true;
}

strided_product product_simplified(arena *a, const strided_product *p)
{
    strided_loop *loops = ARENA_NEW(a, strided_loop, p->loop_count);
    int count = 0;
    for (int l = 0; l < p->loop_count; l++) {
        strided_loop own = p->loops[l];
        for (int k = 0; k < count && own.extent > 1; k++) {
            const bool is_outer = continues(&own, &loops[k]);
            if (!is_outer && !continues(&loops[k], &own))
                continue;
            const int64_t extent = own.extent * loops[k].extent;
            own = is_outer ? loops[k] : own;
            own.extent = extent;
            loops[k] = loops[--count];
            k = -1; /* the longer loop may now join one that was passed */
        }
        if (own.extent > 1)
            loops[count++] = own;
    }

    strided_product simple = *p;
    simple.loop_count = count;
    simple.loops = loops;
    return simple;
}

/* A loop that leaves the array where it is goes outermost. */
static uint64_t outwardness(const strided_loop *l, int array)
{
    return (uint64_t)abs64(l->strides[array]) - 1;
}

void product_sort_loops(const strided_loop *loops, int array, int count, uint8_t *numbers)
{
    for (int k = 1; k < count; k++) {
        const uint8_t own = numbers[k];
        int at = k;
        for (; at && outwardness(&loops[numbers[at - 1]], array) < outwardness(&loops[own], array); at--)
            numbers[at] = numbers[at - 1];
        numbers[at] = own;
    }
}

static problem problem_of(const strided_product *p, const vector_unit *unit)
{
    problem q = {p, unit, dtype_bytes(p->type), unit ? unit->bytes / dtype_bytes(p->type) : 1, {1, 1, 1}, {-1, -1, -1}};
    for (int l = 0; l < p->loop_count; l++)
        for (int array = 0; array < BUILT_IN_ARRAYS; array++) {
            if (!p->loops[l].strides[array])
                continue;
            q.elements[array] *= (double)p->loops[l].extent;
            if (q.densest[array] < 0 ||
                outwardness(&p->loops[l], array) < outwardness(&p->loops[q.densest[array]], array))
                q.densest[array] = l;
        }
    return q;
}

static void start(arrangement *r, const built_in_kind *kind, const strided_loop *loops)
{
    r->kind = kind;
    r->loops = loops;
    memset(r->counts, 0, sizeof r->counts);
    r->slab_loop = 0;
    r->slab_extent = 0;
}

static void add_loop(arrangement *r, bundle_kind b, int l)
{
    r->numbers[b][r->counts[b]++] = (uint8_t)l;
}

static void sort_bundle(arrangement *r, bundle_kind b, int array)
{
    product_sort_loops(r->loops, array, r->counts[b], r->numbers[b]);
}

/* Makes a loop its bundle's innermost, if the bundle has it. */
static void move_inside(arrangement *r, bundle_kind b, int l)
{
    for (int k = 0; k < r->counts[b] - 1; k++)
        if (r->numbers[b][k] == l) {
            r->numbers[b][k] = r->numbers[b][k + 1];
            r->numbers[b][k + 1] = (uint8_t)l;
        }
}

static const strided_loop *innermost(const arrangement *r, bundle_kind b)
{
    static const strided_loop none = {.extent = 1};
    return r->counts[b] ? &r->loops[r->numbers[b][r->counts[b] - 1]] : &none;
}

static double points_of(const arrangement *r, bundle_kind b)
{
    double points = 1;
    for (int k = 0; k < r->counts[b]; k++)
        points *= (double)r->loops[r->numbers[b][k]].extent;
    return points;
}

static void move_outermost(arrangement *r, bundle_kind from, bundle_kind to)
{
    add_loop(r, to, r->numbers[from][0]);
    memmove(r->numbers[from], r->numbers[from] + 1, (size_t)--r->counts[from]);
}

static bool reuses(const built_in_kind *kind)
{
    return kind->along[PRODUCT_FIRST][BUNDLE_COLUMN] == ALONG_NOTHING &&
           kind->along[PRODUCT_SECOND][BUNDLE_ROW] == ALONG_NOTHING;
}

static int larger_read(const problem *q)
{
    return q->elements[PRODUCT_FIRST] >= q->elements[PRODUCT_SECOND] ? PRODUCT_FIRST : PRODUCT_SECOND;
}

static void arrange_reusing(const problem *q, arrangement *r)
{
    for (int l = 0; l < q->product->loop_count; l++) {
        const int64_t *s = r->loops[l].strides;
        add_loop(r,
                 !s[0]                ? BUNDLE_SUM
                 : !s[PRODUCT_SECOND] ? BUNDLE_ROW
                 : !s[PRODUCT_FIRST]  ? BUNDLE_COLUMN
                                      : BUNDLE_BATCH,
                 l);
    }
    const bool stores_vectors = r->kind->along[0][BUNDLE_COLUMN] == ALONG_ONE;
    sort_bundle(r, BUNDLE_COLUMN, stores_vectors ? PRODUCT_RESULT : PRODUCT_SECOND);
    sort_bundle(r, BUNDLE_ROW, q->elements[PRODUCT_FIRST] > q->elements[0] ? PRODUCT_FIRST : PRODUCT_RESULT);
}

/* The columns are the result's innermost loops, enough of them to repay a row's entry in its table. */
static void arrange_streaming(const problem *q, arrangement *r)
{
    const bool transposes = !r->kind->rows[0];
    const int across = transposes ? q->densest[PRODUCT_FIRST] : -1;
    for (int l = 0; l < q->product->loop_count; l++)
        if (l != across || !r->loops[l].strides[0])
            add_loop(r, r->loops[l].strides[0] ? BUNDLE_ROW : BUNDLE_SUM, l);
    sort_bundle(r, BUNDLE_ROW, PRODUCT_RESULT);

    int taken = 0;
    const double wanted = transposes ? SQUARE_SIDE : r->counts[BUNDLE_SUM] ? 2 : STREAMED_COLUMNS;
    for (double points = 1;
         points < wanted && taken < built_in_loop_count(r->kind, BUNDLE_COLUMN) && taken < r->counts[BUNDLE_ROW];)
        points *= (double)r->loops[r->numbers[BUNDLE_ROW][r->counts[BUNDLE_ROW] - ++taken]].extent;
    r->counts[BUNDLE_ROW] -= taken;
    r->counts[BUNDLE_COLUMN] = taken;
    memcpy(r->numbers[BUNDLE_COLUMN], r->numbers[BUNDLE_ROW] + r->counts[BUNDLE_ROW], (size_t)taken);

    if (across >= 0 && r->loops[across].strides[0])
        add_loop(r, BUNDLE_ROW, across);
    if (transposes || r->counts[BUNDLE_SUM])
        sort_bundle(r, BUNDLE_ROW, transposes ? PRODUCT_FIRST : larger_read(q));
}

static bool fits(const arrangement *r, bundle_kind b)
{
    const int64_t *strides = innermost(r, b)->strides;
    for (int array = 0; array < BUILT_IN_ARRAYS && r->counts[b]; array++) {
        const char along = r->kind->along[array][b];
        if ((along == ALONG_ONE && strides[array] != 1) || (along == ALONG_ZERO && strides[array] != 0))
            return false;
    }
    return true;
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
    const double bytes = q->elements[array] * fmin(fmax(step, apart), KERNEL_LINE);
    return bytes * cycles_for_a_byte(q->elements[array] * fmin(step, KERNEL_LINE));
}

/* False if two levels of sums are not enough. */
static bool cut_long_sum(arrangement *r, double blocks, int64_t run_steps)
{
    const int count = r->counts[BUNDLE_SUM];
    if (count > built_in_loop_count(r->kind, BUNDLE_SUM) || blocks > MAX_FLOAT_BLOCKS * MAX_FLOAT_BLOCKS)
        return false;
    const int64_t slabs = (int64_t)ceil(blocks / MAX_FLOAT_BLOCKS);
    while (r->slab_loop < count - 1 && r->loops[r->numbers[BUNDLE_SUM][r->slab_loop]].extent < slabs)
        r->slab_loop++;
    const int64_t extent = r->loops[r->numbers[BUNDLE_SUM][r->slab_loop]].extent;
    const int64_t step = r->slab_loop == count - 1 ? run_steps : 1;
    r->slab_extent = round_up(ceil_div(extent, slabs), step);
    return extent >= slabs * step;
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
    const double vectors = r->kind->along_sum ? (double)length : ceil((double)length / q->lanes);

    t.columns = lines * vectors;
    t.short_share = !r->kind->along_sum && (length & (q->lanes - 1)) ? 1 / vectors : 0;
    t.steps = sums * (r->kind->along_sum ? 2 * ceil(run / q->lanes / 2) : run);
    t.runs = sums * ceil(run / (double)b->run_steps);
    t.row_tiles = r->kind->rows[0] ? ceil(t.rows / b->rows) : t.rows / row * ceil(row / b->rows);
    t.column_tiles = r->kind->runs_on ? ceil(t.columns / b->columns) : lines * ceil(vectors / b->columns);
    t.row_blocks = ceil(t.row_tiles / (double)b->row_tiles);
    t.column_blocks = ceil(t.column_tiles / (double)b->column_tiles);
    const double calls = points_outside(r, BUNDLE_SUM);
    t.sum_blocks = calls * ceil(t.runs / calls / (double)b->runs);
    return t;
}

/* Steps that are a multiple of a kilobyte apart crowd into a few sets of the first cache. */
static double slowdown_in_place(const problem *q, const arrangement *r, const tally *t, int array)
{
    const int64_t bytes = abs64(innermost(r, BUNDLE_SUM)->strides[array]) * q->bytes;
    if (bytes <= KERNEL_LINE || t->steps / t->sum_blocks <= 8 || q->elements[array] * q->bytes < 24e3)
        return 1;
    return bytes % 1024 == 0 ? 1.6 : t->steps / t->sum_blocks > 64 ? 1.12 : 1.04;
}

static double step_cycles(const problem *q, const arrangement *r, const tally *t)
{
    const built_in_kind *kind = r->kind;
    const double rows = t->rows / t->row_tiles, columns = t->columns / t->column_tiles;
    if (!kind->rows[0])
        return q->lanes * (__builtin_ctz((unsigned)q->lanes) + (rows < q->lanes ? 3 : 0));
    if (!reuses(kind)) {
        const bool gathers = kind->along[PRODUCT_FIRST][BUNDLE_COLUMN] == ALONG_ANY;
        return rows * columns * (gathers ? 6 + 2 * q->lanes : 1);
    }

    const double units = q->unit->fused_multiply_add ? 2 : 1, latency = kind->along_sum ? 2.2 : 4.4;
    const double cycles = fmax(fmax(rows * columns / units, (rows + columns) / 2), latency);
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
    double each = innermost(r, BUNDLE_COLUMN)->strides[PRODUCT_SECOND] == 1 ? 4 : 4 + 2 * q->lanes;
    if (kind->along[PRODUCT_SECOND][BUNDLE_SUM] == ALONG_ONE)
        each = 3 + (fmod(run, q->lanes) > 0 ? 8.0 * q->lanes / run : 0);
    return t->steps * (t->row_blocks * t->columns * each + (kind->packs_rows ? 1.5 * t->rows : 0));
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
        cycles += pass_cycles(q, r, array, block_points);
        if (reuses(r->kind) && array == PRODUCT_SECOND)
            cycles += (t->row_blocks - 1) * bytes * cycles_for_a_byte(bytes / (r->kind->batch_inside ? 1 : batch));
        if (!reuses(r->kind))
            cycles += (product_points(q->product) - q->elements[array]) * q->bytes * cycles_for_a_byte(bytes) / 2;
    }
    return cycles;
}

static double rate(const problem *q, arrangement *r)
{
    const built_in_kind *kind = r->kind;
    const tally t = tally_of(q, r);
    if (q->product->type == DTYPE_F32 && t.sum_blocks > MAX_FLOAT_BLOCKS &&
        !cut_long_sum(r, t.sum_blocks, t.blocks.run_steps))
        return INFINITY;

    const bool scatters = innermost(r, BUNDLE_COLUMN)->strides[0] != 1 && kind->along[0][BUNDLE_COLUMN] == ALONG_ANY;
    const double store = kind->along_sum ? 5
                         : kind->along[0][BUNDLE_COLUMN] == ALONG_ANY
                             ? (scatters ? 8 + 2 * q->lanes : 6)
                             : (kind->runs_on ? 2.5 : 1.5) + t.short_share * (q->unit->bytes == 64 ? 1 : 8);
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

/* Tries the sum with each factor's densest loop innermost, and with its longest. */
static void offer_sum_orders(const problem *q, arrangement *r, arrangement *best)
{
    const uint8_t *sums = r->numbers[BUNDLE_SUM];
    int inner[MAX_SUM_ORDERS] = {-1, -1, -1};
    for (int k = 0; k < r->counts[BUNDLE_SUM]; k++) {
        const strided_loop *l = &r->loops[sums[k]];
        for (int array = PRODUCT_FIRST; array <= PRODUCT_SECOND; array++)
            if (!k || outwardness(l, array) < outwardness(&r->loops[inner[array]], array))
                inner[array] = sums[k];
        if (!k || l->extent > r->loops[inner[0]].extent)
            inner[0] = sums[k];
    }

    for (int order = 0; order < MAX_SUM_ORDERS; order++) {
        if ((order > 0 && inner[order] == inner[0]) || (order > 1 && inner[order] == inner[1]))
            continue;
        sort_bundle(r, BUNDLE_SUM, larger_read(q));
        move_inside(r, BUNDLE_SUM, inner[order]);
        r->slab_extent = r->slab_loop = 0;
        if (fits(r, BUNDLE_SUM) && (r->cycles = rate(q, r)) < best->cycles)
            *best = *r;
    }
}

static void offer_kinds(const problem *q, bool sums, arrangement *best)
{
    /* Only a product that uses the first factor again gains from a kind that keeps it in a register. */
    const bool is_reused = q->elements[PRODUCT_FIRST] < product_points(q->product);
    for (const built_in_kind *kind = built_in_kinds; kind < built_in_kinds + BUILT_IN_KINDS; kind++) {
        if (kind->adds != q->product->adds || sums != (built_in_loop_count(kind, BUNDLE_SUM) > 0) ||
            (reuses(kind) && !is_reused))
            continue;
        arrangement r;
        start(&r, kind, q->product->loops);
        (reuses(kind) ? arrange_reusing : arrange_streaming)(q, &r);
        if (!fits(&r, BUNDLE_ROW) || !fits(&r, BUNDLE_COLUMN))
            continue;

        for (bundle_kind side = BUNDLE_ROW; side <= BUNDLE_COLUMN; side++)
            while (r.counts[side] > built_in_loop_count(kind, side))
                move_outermost(&r, side, BUNDLE_BATCH);
        sort_bundle(&r, BUNDLE_BATCH, q->elements[larger_read(q)] > q->elements[0] ? larger_read(q) : PRODUCT_RESULT);
        offer_sum_orders(q, &r, best);
    }
}

/* Each result is summed whole, in a register. The loop inside the innermost of a map keeps a transposed read's lines.
 */
static void arrange_plain(const problem *q, arrangement *r)
{
    const strided_product *p = q->product;
    start(r, NULL, p->loops);
    for (int l = 0; l < p->loop_count; l++)
        add_loop(r, p->loops[l].strides[0] ? BUNDLE_ROW : BUNDLE_SUM, l);
    const bool sums = r->counts[BUNDLE_SUM];
    sort_bundle(r, BUNDLE_SUM, larger_read(q));
    sort_bundle(r, BUNDLE_ROW, sums ? larger_read(q) : PRODUCT_RESULT);
    if (!sums) {
        move_inside(r, BUNDLE_ROW, q->densest[larger_read(q)]);
        move_inside(r, BUNDLE_ROW, q->densest[PRODUCT_RESULT]);
    }

    const double points = product_points(p), parts = p->imaginary[0] ? 2 : 1, terms = points_of(r, BUNDLE_SUM);
    const strided_loop *inner = innermost(r, sums ? BUNDLE_SUM : BUNDLE_ROW);
    r->cycles =
        CALL / 2.0 + points * (1.5 * parts + TILE / (double)inner->extent) + (sums ? PLAIN_RESULT * points / terms : 0);
    for (int array = 0; array < BUILT_IN_ARRAYS; array++) {
        const double step = fmin((double)abs64(inner->strides[array]) * q->bytes, KERNEL_LINE);
        r->cycles += points * step * cycles_for_a_byte(q->elements[array] * parts * q->bytes);
    }
}

static product_call call_of(arena *a, const strided_product *p, const arrangement *r)
{
    strided_loop *loops = ARENA_NEW(a, strided_loop, p->loop_count);
    product_call call = {*p, .kind = r->kind, .cycles = r->cycles, .slab_loop = r->slab_loop,
                         .slab_extent = r->slab_extent};
    call.product.loops = loops;
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++) {
        call.counts[b] = r->kind ? (int)min64(r->counts[b], built_in_loop_count(r->kind, b)) : r->counts[b];
        for (int k = 0; k < r->counts[b] - call.counts[b]; k++)
            loops[call.outer_count++] = r->loops[r->numbers[b][k]];
    }
    loops += call.outer_count;
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
        for (int k = r->counts[b] - call.counts[b]; k < r->counts[b]; k++)
            *loops++ = r->loops[r->numbers[b][k]];
    return call;
}

product_call product_in_plain_loops(arena *a, const strided_product *p)
{
    const problem q = problem_of(p, NULL);
    arrangement plain;
    arrange_plain(&q, &plain);
    return call_of(a, p, &plain);
}

static strided_product swapped(arena *a, const strided_product *p)
{
    strided_loop *loops = ARENA_COPY(a, p->loops, p->loop_count);
    for (int l = 0; l < p->loop_count; l++) {
        loops[l].strides[PRODUCT_FIRST] = p->loops[l].strides[PRODUCT_SECOND];
        loops[l].strides[PRODUCT_SECOND] = p->loops[l].strides[PRODUCT_FIRST];
    }
    strided_product other = *p;
    other.loops = loops;
    other.places[PRODUCT_FIRST] = p->places[PRODUCT_SECOND];
    other.places[PRODUCT_SECOND] = p->places[PRODUCT_FIRST];
    return other;
}

product_call product_choose(arena *a, const strided_product *p, const vector_unit *unit)
{
    const problem q = problem_of(p, unit);
    arrangement best;
    arrange_plain(&q, &best);
    if (product_points(p) <= MAX_PLAIN_POINTS)
        return call_of(a, p, &best);

    const bool sums = best.counts[BUNDLE_SUM];
    offer_kinds(&q, sums, &best);
    if (p->adds || p->places[PRODUCT_SECOND].array == PLACE_ONE)
        return call_of(a, p, &best);

    const strided_product other = swapped(a, p);
    const problem mirrored = problem_of(&other, unit);
    offer_kinds(&mirrored, sums, &best);
    return call_of(a, best.loops == other.loops ? &other : p, &best);
}
