/* The cache lines that a kernel moves, from densities. Let F be an array's footprint in a whole loop, f that in one of
 * its n iterations, and t the traffic of one iteration. The loop's traffic is n * t, less the n * f - F that its
 * iterations share if all that one of them touches stays in the cache. Streams are counted the same way, with the
 * prefetcher's table as the cache. */
#include "tiler/kernel/kernel_cost.h"

#include <math.h>
#include <string.h>

/* The block loops, then the two loops over register tiles, each as two: over the sweeps of its bundle's inner loops,
 * and within one. Depth d is inside d of them. */
enum {
    LOOPS = BUNDLE_COUNT + 4,
    DEPTHS = LOOPS + 1,
    MAX_STREAMS = 16,
    PREFETCHED_STREAMS = 32,
    EARLY_LINES = 16,
    PAGE = 4096
};
#define FAR_LINE_CYCLES 10.0 /* between lines that arrive from beyond the second cache, at best */

typedef struct {
    double lines, pieces; /* a piece is a run of adjacent lines */
    double spacing;       /* the power of two in bytes that the pieces' distances share */
    double gap;           /* the least of those distances */
} footprint;

typedef struct {
    footprint at[DEPTHS];
    double weight;
    bool is_prefetched;         /* into the first cache, as the columns' panels are */
    bool is_reused;             /* along rows or columns, so that its misses come in bursts */
    bool is_source;             /* of a panel */
    double walked_rows;         /* that a tile reads side by side within a page, which looks like as many jumps */
    double listed_run;          /* lines that are listed together */
    double listed;              /* lines of the next block that are prefetched */
    bool follows_tiles;         /* see kernel_fetches_next_tile */
    double swept_pieces[LOOPS]; /* that each loop goes through before it comes back to continue one */
} stream;

typedef struct {
    const kernel_plan *plan;
    double line;
    double points[DEPTHS][BUNDLE_COUNT], extents[DEPTHS][NEST_MAX_LOOPS], trips[LOOPS];
    bundle_kind cut[LOOPS];
    double passes[DEPTHS]; /* how often each depth is entered */
    int stream_count;
    stream streams[MAX_STREAMS];
} model;

static double least(double a, double b)
{
    return a < b ? a : b;
}

/* Unlike fmax, which must mind NaN, this is one instruction. */
static double most(double a, double b)
{
    return a > b ? a : b;
}

static double lowest_bit(double bytes)
{
    int64_t whole = (int64_t)bytes;
    return (double)(whole & -whole);
}

/* Loops whose stride falls within the reach of the smaller ones lengthen that reach; the others repeat it. */
static footprint footprint_of(const operand_access *a, const double *extents, double line)
{
    double run = a->element, pieces = 1, stride = 0, count = 1, spacing = 0x1p40, gap = spacing;
    for (int l = 0; l < a->loop_count; l++) {
        double extent = extents[a->loops[l]], step = a->strides[l];
        if (extent <= 1)
            continue;
        if (stride == 0 && step <= most(run, line)) {
            run += step * (extent - 1);
        } else if (stride != 0 && step <= stride * count) {
            count += step / stride * (extent - 1);
        } else {
            pieces *= count;
            stride = step;
            count = extent;
            spacing = least(spacing, lowest_bit(step));
            gap = least(gap, step);
        }
    }
    pieces *= count;
    double lines = most(run / line, 1) + (spacing < line ? least(run - a->element, line) / line * 0.75 : 0);
    return (footprint){pieces * lines, pieces, spacing, gap};
}

double kernel_box_lines(const operand_access *a, const double *extents, double line)
{
    return footprint_of(a, extents, line).lines;
}

double kernel_box_bytes(const kernel_plan *k, const operand_access *a, const double points[BUNDLE_COUNT])
{
    const double line = k->machine->caches[0].line_bytes;
    double extents[NEST_MAX_LOOPS];
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
        bundle_box(k, b, points[b], extents);
    return footprint_of(a, extents, line).lines * line;
}

/* The register tiles in the fewest of a bundle's inner loops that hold more than one. */
static double sweep_tiles(const kernel_plan *k, bundle_kind kind)
{
    const bundle *b = &k->bundles[kind];
    double tiles = (double)ceil_div(b->inner, b->chunk) / b->entries;
    for (int l = b->loop_count - 2; l >= 0 && tiles < 1.5; l--)
        tiles *= (double)k->shape->extent[b->loops[l]];
    return most(tiles, 1);
}

static void describe_loops(model *m)
{
    const kernel_plan *k = m->plan;
    double tiles[BUNDLE_COUNT];
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
        tiles[b] = (double)kernel_part_tiles(k, b);
    m->passes[0] = 1;
    for (int depth = 0; depth < DEPTHS; depth++) {
        for (bundle_kind b = 0; b < BUNDLE_COUNT; b++) {
            const bundle *of = &k->bundles[b];
            m->points[depth][b] = tiles[b] * (double)of->outer * (double)of->inner / (double)bundle_tile_count(of);
            bundle_box(k, b, m->points[depth][b], m->extents[depth]);
        }
        if (depth == LOOPS)
            break;
        bool rows = k->rows_outside == (depth < BUNDLE_COUNT + 2);
        bundle_kind cut = depth < BUNDLE_COUNT ? k->order[depth] : rows ? BUNDLE_ROW : BUNDLE_COLUMN;
        m->cut[depth] = cut;
        m->trips[depth] = depth < BUNDLE_COUNT ? ceil(tiles[cut] / (double)k->bundles[cut].block) : tiles[cut];
        if (depth >= BUNDLE_COUNT && (depth - BUNDLE_COUNT) % 2 == 0)
            m->trips[depth] = most(tiles[cut] / sweep_tiles(k, cut), 1);
        tiles[cut] /= m->trips[depth];
        m->passes[depth + 1] = m->passes[depth] * m->trips[depth];
    }
}

/* The source is read once in each pass of the depth that packs it, and the same panels are used again in the next. */
static void add_packing(model *m, const operand_access *a, stream *source, work *total)
{
    const kernel_plan *k = m->plan;
    int depth = kernel_pack_depth(k, a->operand);
    stream *panel = &m->streams[m->stream_count++];
    double element = dtype_bytes(k->shape->type);
    for (int d = 0; d < DEPTHS; d++) {
        const double *points = m->points[d > depth ? d : depth];
        panel->at[d] = (footprint){points[a->packed] * points[BUNDLE_SUM] * element / m->line, 1, 0, 0};
    }
    for (int d = 0; d < LOOPS; d++)
        panel->swept_pieces[d] = 0;
    panel->weight = 1;
    panel->is_source = panel->is_reused = panel->follows_tiles = false;
    panel->is_prefetched = a->packed == BUNDLE_COLUMN;
    panel->listed = panel->walked_rows = 0;
    source->is_source = true;
    for (int d = depth + 1; d < DEPTHS; d++)
        source->at[d] = (footprint){0};

    const bundle *side = &k->bundles[a->packed];
    const kernel_operand *o = &k->shape->operands[a->operand];
    bool transposes = kernel_pack_transposes(k, a->operand);
    double width = (double)bundle_tile_points(side), vectors = ceil(width / k->lanes);
    double cycles = transposes                                         ? vectors * (1.5 + log2(k->lanes) / 2)
                    : side->chunk == 1                                 ? width
                    : kernel_stride(k, a->packed, o->offset.form) == 1 ? 1 + vectors
                                                                       : vectors * k->lanes;
    /* Runs of a vector and a part straddle lines, and the masked part waits for its line alone. */
    if (!transposes && side->chunk > k->lanes && side->chunk % k->lanes)
        cycles += vectors;
    cycles += o->guards.count * (side->chunk == 1 && !transposes ? width : 2 * vectors);
    double tile_steps = m->points[depth][a->packed] / width * m->points[depth][BUNDLE_SUM];
    total->amount[WORK_PACK] += m->passes[depth] * tile_steps * cycles;

    /* One sweep of the copy's inner loops decides how long its streams are. */
    double extents[NEST_MAX_LOOPS];
    double swept[BUNDLE_COUNT] = {1, 1, 1, transposes ? m->points[depth][BUNDLE_SUM] : 1};
    swept[a->packed] = transposes ? least(k->lanes, width) : m->points[depth][a->packed];
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
        bundle_box(k, b, swept[b], extents);
    footprint sweep = footprint_of(a, extents, m->line);
    double sweeps = tile_steps * width / (swept[a->packed] * swept[BUNDLE_SUM]);
    total->amount[WORK_NEAR_LINE] += m->passes[depth] * most(sweeps * sweep.lines - source->at[depth].lines, 0);
    if (sweep.pieces > PREFETCHED_STREAMS)
        source->at[depth].pieces = least(sweeps * sweep.pieces, source->at[depth].lines);
}

/* The share of a working set that a cache with LRU replacement and limited ways keeps. */
static double kept(double used, double capacity)
{
    return most(0, least(1, (1.1 - used / capacity) / 0.6));
}

static void count_misses(const model *m, const cache_level *cache, double bytes, double *misses)
{
    double way = (double)cache->bytes / (cache->ways > 0 ? cache->ways : 8), used[DEPTHS] = {0};
    for (int s = 0; s < m->stream_count; s++)
        for (int d = 0; d < DEPTHS; d++)
            used[d] += m->streams[s].at[d].lines * m->line;
    for (int s = 0; s < m->stream_count; s++) {
        const footprint *at = m->streams[s].at;
        misses[s] = at[LOOPS].lines;
        for (int d = LOOPS - 1; d >= 0; d--) {
            if (m->trips[d] == 1 && at[d].lines == at[d + 1].lines)
                continue;
            /* Pieces a power of two apart crowd into a few sets, as if each filled the gap to the next. */
            double crowded = at[d + 1].pieces > 1 ? at[d + 1].pieces * least(at[d + 1].spacing, way) : 0;
            double shared = m->trips[d] * at[d + 1].lines - at[d].lines;
            double hits = shared > 0 ? kept(most(used[d + 1], 0.7 * crowded), bytes) : 1;
            misses[s] = m->trips[d] * misses[s] - hits * shared;
        }
        misses[s] -= kept(used[0], bytes) * at[0].lines; /* left there by whatever made it */
    }
}

static double count_jumps(const model *m, const stream *s)
{
    double jumps = most(s->at[LOOPS].pieces, s->walked_rows);
    for (int d = LOOPS - 1; d >= 0; d--) {
        double continued = m->trips[d] * s->at[d + 1].pieces - s->at[d].pieces;
        bool repeats = s->at[d].lines <= s->at[d + 1].lines;
        bool jumbled = s->is_reused && s->at[d + 1].pieces > 2 &&
                       s->at[d + 1].gap < PAGE / 2.0; /* there is one stream for each page */
        double followed = continued < 0 ? 1
                          : repeats || jumbled
                              ? 0
                              : kept(most(s->at[d + 1].pieces, s->swept_pieces[d]), PREFETCHED_STREAMS);
        jumps = m->trips[d] * jumps - followed * continued;
    }
    return jumps;
}

static void add_tables_and_partials(const model *m, work *total)
{
    const kernel_plan *k = m->plan;
    double threads = 1;
    for (int depth = 0; depth < BUNDLE_COUNT; depth++) {
        const bundle *b = &k->bundles[k->order[depth]];
        double entries = (double)kernel_part_tiles(k, k->order[depth]) * b->entries;
        total->amount[WORK_TILE] += m->passes[depth] * entries * (1 + 2 * b->loop_count) + 10 * m->passes[depth + 1];
        threads *= k->grid.parts[depth];
    }
    double lines = kernel_partial_count(k, k->grid) * (double)kernel_partial_bytes(k) / m->line;
    total->amount[WORK_PACKED_LINE] += lines * (k->shape->covers ? 3 / threads : 2);
}

/* A loop over blocks that are shorter than their bundle's innermost loop finishes that loop first. */
static double swept_pieces(const model *m, const operand_access *a, int depth)
{
    const bundle *b = &m->plan->bundles[m->cut[depth]];
    if (depth >= BUNDLE_COUNT || b->outer == 1 || m->points[depth + 1][m->cut[depth]] >= (double)b->inner ||
        !a->depends[m->cut[depth]] || a->packed != BUNDLE_COUNT)
        return 0;

    double extents[NEST_MAX_LOOPS];
    memcpy(extents, m->extents[depth + 1], sizeof extents);
    extents[b->loops[b->loop_count - 1]] = (double)b->inner;
    return footprint_of(a, extents, m->line).pieces;
}

static void add_streams(model *m, const layout_cost *layout, work *total)
{
    m->stream_count = 0;
    for (int i = 0; i < layout->access_count && m->stream_count + 2 <= MAX_STREAMS; i++) {
        const operand_access *a = &layout->accesses[i];
        stream *s = &m->streams[m->stream_count++];
        s->weight = i ? 1 : 1.5; /* the output's lines also go back */
        s->is_source = s->is_prefetched = false;
        s->is_reused = !a->depends[BUNDLE_ROW] || !a->depends[BUNDLE_COLUMN];
        double row_bytes =
            (double)abs64(kernel_stride(m->plan, BUNDLE_ROW, m->plan->shape->operands[a->operand].offset.form)) *
            a->element;
        bool walks = i && a->packed == BUNDLE_COUNT && !a->depends[BUNDLE_COLUMN] && row_bytes > 2 * m->line &&
                     row_bytes < PAGE / 2.0;
        s->walked_rows = walks ? m->points[LOOPS][BUNDLE_ROW] : 0;
        s->follows_tiles = kernel_fetches_next_tile(m->plan, a->operand);
        s->listed = kernel_fetches_ahead(m->plan, a->operand) ? kernel_listed_lines(m->plan, a->operand) : 0;
        if (s->listed > 0) {
            dense_loop dense = kernel_dense_loop(m->plan, a->operand);
            s->listed_run =
                dense.innermost
                    ? most((double)(m->plan->bundles[dense.bundle].chunk * dense.stride) * a->element / m->line, 1)
                    : 1;
        }
        for (int d = 0; d < DEPTHS; d++)
            s->at[d] = d && (m->trips[d - 1] == 1 || !a->depends[m->cut[d - 1]])
                           ? s->at[d - 1]
                           : footprint_of(a, m->extents[d], m->line);
        for (int d = 0; d < LOOPS; d++)
            s->swept_pieces[d] = swept_pieces(m, a, d);
        if (a->packed != BUNDLE_COUNT)
            add_packing(m, a, s, total);
    }
}

/* The share of the listed lines that are in the second cache when their block starts. */
static double share_fetched(const model *m, work *total)
{
    const kernel_plan *k = m->plan;
    const cache_level *cache = &k->machine->caches[k->machine->cache_count > 1];
    double listed = 0, pieces = 0, used = 0, passes = m->passes[BUNDLE_COUNT];
    double crowded = 0, way = (double)cache->bytes / (cache->ways > 0 ? cache->ways : 8);
    for (int s = 0; s < m->stream_count; s++) {
        const footprint *block = &m->streams[s].at[BUNDLE_COUNT];
        listed += m->streams[s].listed;
        pieces += m->streams[s].listed > 0 ? m->streams[s].listed / m->streams[s].listed_run : 0;
        used += block->lines * (m->streams[s].listed > 0 ? 2 : 1) * m->line;
        if (m->streams[s].listed > 0 && block->pieces > 1)
            crowded = most(crowded, block->pieces * least(block->spacing, way));
    }
    if (listed == 0)
        return 0;
    double queued = least(listed, (double)kernel_queue_lines(k));
    double steps = (double)(kernel_run_steps(k) * k->bundles[BUNDLE_SUM].block * k->bundles[BUNDLE_ROW].block *
                            k->bundles[BUNDLE_COLUMN].block);
    double issued = steps * kernel_prefetches(k, 2) / 2;
    total->amount[WORK_LISTED_LINE] += passes * (0.3 * queued + pieces + 0.3 * issued + 40);
    return least(queued, issued) / listed * kept(most(used, crowded), (double)cache->bytes) * (1 - 1 / passes);
}

/* Of the lines that one register tile prefetches for the next, the share that arrives in time. Measured on products
 * of 8 to 32 rows with a matrix in the last cache. */
static const double TIMELY_SHARE = 0.85;

/* The share of a stream's lines that the tile before has brought to the first cache, and that are still there. */
static double share_from_last_tile(const model *m, const stream *s)
{
    const cache_level *cache = &m->plan->machine->caches[0];
    const footprint *tile = &s->at[LOOPS];
    const double way = (double)cache->bytes / (cache->ways > 0 ? cache->ways : 8);
    const double used = most(2 * tile->lines * m->line, tile->pieces * least(tile->spacing, way));
    const double tiles = m->trips[BUNDLE_COUNT + 1];
    return TIMELY_SHARE * (1 - 1 / most(tiles, 1)) * kept(used, (double)cache->bytes);
}

/* The share by which packing waits longer for a line from memory than for one from the last cache. It was fitted on
 * the contractions of CP-ALS and TCCG; 0.4 and 0.7 each gave one of them a much slower plan. */
static const double MEMORY_WAIT = 0.55;

/* Threads have made, or will read, an array of this size. So a kernel that leaves them idle fetches their shares of it
 * from their caches. */
enum { MIN_SHARED_BYTES = 128 << 10 };

static double foreign_lines(const model *m, double threads)
{
    double lines = 0;
    for (const stream *s = m->streams; threads == 1 && s < m->streams + m->stream_count; s++)
        lines += s->at[0].lines * m->line >= MIN_SHARED_BYTES ? s->at[0].lines : 0;
    return lines * (1 - 1 / most(m->plan->threads, 1));
}

/* A far line stalls the core if it is packed or starts a stream, unless it was fetched ahead. The others arrive beside
 * the arithmetic, and the slower of the two decides. */
void kernel_add_memory_work(const kernel_plan *k, const layout_cost *layout, work *total)
{
    const machine *on = k->machine;
    model m; /* too large to clear for each of thousands of candidates */
    m.plan = k;
    m.line = on->caches[0].line_bytes;
    describe_loops(&m);
    add_streams(&m, layout, total);
    add_tables_and_partials(&m, total);
    double threads = k->grid.parts[0] * k->grid.parts[1] * k->grid.parts[2] * k->grid.parts[3];
    double unforeseen_vectors =
        k->vector == BUNDLE_SUM ? 3 : 1; /* there every read is a line that nothing fetches ahead */
    double misses[3][MAX_STREAMS], fetched = share_fetched(&m, total), beside = 0;
    for (int level = 0; level < 3; level++) {
        const cache_level *cache = &on->caches[level < 2 && level < on->cache_count ? level : on->cache_count - 1];
        count_misses(&m, cache, (double)cache->bytes / least(threads, most(cache->cores, 1)), misses[level]);
    }
    for (int s = 0; s < m.stream_count; s++) {
        const stream *of = &m.streams[s];
        double near = misses[0][s], far = misses[1][s];
        double unforeseen = far - (of->listed > 0 ? fetched * least(far, m.passes[BUNDLE_COUNT] * of->listed) : 0);
        unforeseen *= of->follows_tiles ? 1 - share_from_last_tile(&m, of) : 1;
        double jumps = least(count_jumps(&m, of) / most(m.passes[LOOPS] * of->at[LOOPS].lines, most(near, 1)), 1);
        jumps *= s ? 1 : 0.5; /* nothing waits for a store */
        total->amount[WORK_NEAR_LINE] += (of->is_prefetched ? 0.5 : of->weight * unforeseen_vectors) * near;
        total->amount[WORK_FAR_LINE] += of->weight * far;
        total->amount[WORK_MEMORY_LINE] += of->weight * misses[2][s];
        total->amount[WORK_PACKED_LINE] +=
            of->is_source ? unforeseen * (1 + MEMORY_WAIT * least(misses[2][s] / most(far, 1), 1)) : 0;
        total->amount[WORK_NEAR_STREAM] += jumps * near;
        total->amount[WORK_FAR_STREAM] += jumps * unforeseen;
        total->amount[WORK_EARLY_LINE] += least(jumps * EARLY_LINES, 1) * unforeseen;
        beside += of->weight * far - (of->is_source ? unforeseen : 0);
    }
    total->amount[WORK_PACKED_LINE] += foreign_lines(&m, threads);
    double hidden = total->amount[WORK_STEP] / FAR_LINE_CYCLES;
    total->amount[WORK_AWAITED_LINE] = sqrt(beside * beside + hidden * hidden) - hidden;
}
