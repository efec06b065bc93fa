#include "decompose/mttkrp/mttkrp_model.h"

#include "base/integer.h"
#include "decompose/mttkrp/csf_tree.h"

#include <math.h>
#include <string.h>

enum { LINE_BYTES = 64, CLASSES_AN_OCTAVE = 4, CLASSES = 64 * CLASSES_AN_OCTAVE, BISECTIONS = 24 };

#define MIN_PART_SECONDS 5e-6
#define SORT_SECONDS 40e-9  /* an entry */
#define GATHER_SECONDS 4e-9 /* a coordinate */

/* Fitted to `cp --explain` on an EPYC, starting from a fit on a Xeon. Only their ratios decide a plan. */
static const double seconds_of[COST_KINDS] = {
    [COST_ENTRY] = 0.1e-9,       [COST_FIBRE] = 1.1e-9,       [COST_BRANCH] = 2.6e-9,     [COST_OPERAND] = 0.37e-9,
    [COST_VECTOR] = 0.25e-9,     [COST_NEAR_LINE] = 0.35e-9,  [COST_FAR_LINE] = 1.1e-9,   [COST_MEMORY_LINE] = 5e-9,
    [COST_DIRTY_LINE] = 0.45e-9, [COST_STREAM_LINE] = 0.3e-9, [COST_LONG_LINE] = 1.55e-9, [COST_PASSED_LINE] = 4.3e-9,
    [COST_SOLVE] = 0.35e-9,      [COST_REGION] = 1.3e-6};

void sweep_cost_add(sweep_cost *sum, const sweep_cost *term, double times)
{
    for (int kind = 0; kind < COST_KINDS; kind++)
        sum->amount[kind] += times * term->amount[kind];
    sum->flops += times * term->flops;
    sum->far_bytes += times * term->far_bytes;
}

double sweep_cost_seconds(const sweep_cost *cost)
{
    double seconds = 0;
    for (int kind = 0; kind < COST_KINDS; kind++)
        seconds += seconds_of[kind] * cost->amount[kind];
    return seconds;
}

/* The rows of a mode that have about the same number of entries. */
typedef struct {
    double rows, entries;
} row_class;

static void classify_rows(const coo *t, int mode, int64_t *entries_of, row_class *classes)
{
    memset(entries_of, 0, (size_t)t->shape[mode] * sizeof *entries_of);
    for (int64_t entry = 0; entry < t->count; entry++)
        entries_of[t->index[mode][entry]]++;
    for (int64_t row = 0; row < t->shape[mode]; row++)
        if (entries_of[row]) {
            row_class *c = &classes[(int)(CLASSES_AN_OCTAVE * log2((double)entries_of[row]))];
            c->rows++;
            c->entries += (double)entries_of[row];
        }
}

/* Che's approximation of an LRU cache: it holds the rows read in some last share of the entries, its window, so a row
 * with n entries is absent with probability exp(-n * window). Gives the absent rows, and the reads that miss. */
static row_class absent(const row_class *classes, double window)
{
    row_class sum = {0};
    for (const row_class *c = classes; c < classes + CLASSES; c++)
        if (c->rows > 0) {
            const double share = exp(-c->entries / c->rows * window);
            sum.rows += share * c->rows;
            sum.entries += share * c->entries;
        }
    return sum;
}

static double window_of(const mttkrp_model *model, const row_class *all, int64_t cache_bytes)
{
    const double rows = absent(all, 0).rows, row_bytes = (double)model->width * sizeof(double);
    const double tree_bytes = (double)model->entries * (4.0 * model->order + 8);
    double low = -40, high = 6;
    for (int step = 0; step < BISECTIONS; step++) {
        const double middle = (low + high) / 2, window = exp2(middle);
        const double held = (rows - absent(all, window).rows) * row_bytes + fmin(window, 1) * tree_bytes;
        *(held > (double)cache_bytes ? &high : &low) = middle;
    }
    return exp2(low);
}

static void find_misses(arena *a, mttkrp_model *model, const coo *t, const machine *m)
{
    row_class *classes = ARENA_NEW(a, row_class, (t->order + 1) * CLASSES),
              *all = classes + (int64_t)t->order * CLASSES;
    int64_t *offsets = ARENA_NEW(a, int64_t, t->order + 1);
    for (int mode = 0; mode < t->order; mode++)
        offsets[mode + 1] = offsets[mode] + t->shape[mode];
    arena scratch = {0};
    int64_t *entries_of = ARENA_NEW(&scratch, int64_t, offsets[t->order]);
#pragma omp parallel for schedule(dynamic) num_threads(model->threads) if (t->count > 1 << 16)
    for (int64_t mode = 0; mode < t->order; mode++)
        classify_rows(t, (int)mode, entries_of + offsets[mode], classes + mode * CLASSES);
    arena_free(&scratch);
    for (int c = 0; c < t->order * CLASSES; c++) {
        all[c % CLASSES].rows += classes[c].rows;
        all[c % CLASSES].entries += classes[c].entries;
    }
    const int64_t bytes[MISS_LEVELS] = {m->caches[0].bytes, model->near_bytes, model->last_cache_bytes};
    for (int level = 0; level < MISS_LEVELS; level++) {
        const double window = window_of(model, all, bytes[level]);
        for (int64_t mode = 0; mode < t->order; mode++)
            model->misses[mode][level] = absent(classes + mode * CLASSES, window).entries;
    }
}

mttkrp_model mttkrp_model_of(arena *a, const coo *t, const machine *m, int rank, int threads)
{
    const row_kernels *kernels = row_kernels_for(m, rank);
    mttkrp_model model = {.order = t->order, .rank = rank, .threads = threads, .entries = t->count};
    model.shape = ARENA_COPY(a, t->shape, t->order);
    model.width = row_kernels_width(kernels, rank);
    model.vectors = model.width / kernels->lanes;
    model.near_bytes = m->caches[m->cache_count > 1].bytes;
    model.last_cache_bytes = max64(model.near_bytes, m->caches[m->cache_count - 1].bytes / 2); /* others use it too */
    model.fibres = fibre_counts_of(a, t, threads);
    model.misses = arena_alloc(a, (size_t)t->order, sizeof *model.misses);
    find_misses(a, &model, t, m);
    return model;
}

int64_t mttkrp_model_rows(const mttkrp_model *model, mode_range modes)
{
    return fibre_count(&model->fibres, modes.first, modes.end - modes.first);
}

bool mttkrp_model_is_far(const mttkrp_model *model, int mode)
{
    return model->misses[mode][1] > 0.02 * (double)model->entries;
}

static bool is_whole(const mttkrp_model *model, mode_range source)
{
    return source.end - source.first == model->order;
}

/* The levels whose fibres have been counted: they go round only in the whole tensor. */
static int counted_levels(const mttkrp_model *model, const tree_shape *tree)
{
    return tree->source.end - tree->source.first - (is_whole(model, tree->source) ? 0 : tree->lead);
}

static double fibres_at(const mttkrp_model *model, const tree_shape *tree, int levels)
{
    return (double)(levels > counted_levels(model, tree)
                        ? mttkrp_model_rows(model, tree->source)
                        : fibre_count(&model->fibres, tree->source.first + tree->lead, levels));
}

static double row_lines(const mttkrp_model *model)
{
    return (double)model->width * sizeof(double) / LINE_BYTES;
}

static double panels(const mttkrp_model *model)
{
    return (double)ceil_div(model->vectors, ROW_PANEL_VECTORS);
}

/* The share of an array's lines that a cache has lost when they are next used. */
static double lost_share(double lines, int64_t cache_bytes)
{
    const double ratio = lines * LINE_BYTES / (double)cache_bytes;
    return ratio * ratio / (1 + ratio * ratio);
}

static void add_stream(const mttkrp_model *model, sweep_cost *cost, double lines, bool written)
{
    const double far = lines * lost_share(lines, model->near_bytes);
    cost->amount[COST_NEAR_LINE] += lines;
    cost->amount[COST_STREAM_LINE] += far;
    cost->amount[COST_DIRTY_LINE] += written ? far : 0;
    cost->amount[COST_LONG_LINE] += (written ? 2 : 1) * lines * lost_share(lines, model->last_cache_bytes);
}

static void add_uses(const mttkrp_model *model, sweep_cost *cost, double uses)
{
    cost->amount[COST_OPERAND] += uses * panels(model);
    cost->amount[COST_VECTOR] += uses * (double)model->vectors;
    cost->flops += uses * model->rank;
}

/* A level's row can miss only where it changes. */
static sweep_cost level_cost(const mttkrp_model *model, const tree_shape *tree, int level)
{
    const int order = tree->source.end - tree->source.first, mode = tree->source.first + (tree->lead + level) % order;
    const double uses = fibres_at(model, tree, level < tree->cut ? tree->cut : order);
    const double changes = fibres_at(model, tree, level + 1);
    sweep_cost cost = {0};
    add_uses(model, &cost, uses);
    if (level == 0)
        add_stream(model, &cost, changes * row_lines(model), false);
    for (int cache = 0; level > 0 && cache < MISS_LEVELS; cache++)
        cost.amount[COST_NEAR_LINE + cache] += fmin(model->misses[mode][cache], changes) * row_lines(model);
    return cost;
}

/* What depends on the cut. */
static sweep_cost loop_cost(const mttkrp_model *model, const tree_shape *tree)
{
    const int order = tree->source.end - tree->source.first, cut = tree->cut;
    const double entries = fibres_at(model, tree, order), fibres = fibres_at(model, tree, cut);
    sweep_cost cost = {.flops = entries * model->rank};
    cost.amount[COST_ENTRY] = entries * panels(model);
    cost.amount[COST_FIBRE] = fibres * panels(model);
    cost.amount[COST_BRANCH] = fmin(fibres, entries - fibres) * panels(model);
    add_stream(model, &cost, (fibres * (4.0 * cut + 8) + entries * (4.0 * (order - cut) + 8)) / LINE_BYTES, false);
    return cost;
}

static int cheapest_cut(const mttkrp_model *model, tree_shape tree)
{
    const int order = tree.source.end - tree.source.first;
    double least = INFINITY;
    int best = 1;
    for (tree.cut = 1; tree.cut < order && tree.cut <= counted_levels(model, &tree); tree.cut++) {
        sweep_cost cost = loop_cost(model, &tree);
        add_uses(model, &cost,
                 fibres_at(model, &tree, tree.cut) * tree.cut + fibres_at(model, &tree, order) * (order - tree.cut));
        if (sweep_cost_seconds(&cost) < least) {
            least = sweep_cost_seconds(&cost);
            best = tree.cut;
        }
    }
    return best;
}

tree_shape mttkrp_model_tree(const mttkrp_model *model, mode_range source, int lead, int cut)
{
    tree_shape tree = {.source = source, .lead = lead, .cut = cut};
    if (!cut)
        tree.cut = cheapest_cut(model, tree);
    tree.walk = loop_cost(model, &tree);
    for (int level = 0; level < source.end - source.first; level++) {
        const sweep_cost cost = level_cost(model, &tree, level);
        sweep_cost_add(&tree.walk, &cost, 1);
    }
    if (is_whole(model, source))
        return tree;
    const double rows = (double)mttkrp_model_rows(model, source), lines = rows * row_lines(model);
    add_uses(model, &tree.walk, rows);
    if (lead) {
        tree.walk.amount[COST_NEAR_LINE] += lines;
        tree.walk.amount[COST_FAR_LINE] += lines * lost_share(lines, model->near_bytes);
        tree.walk.amount[COST_MEMORY_LINE] += lines * lost_share(lines, model->last_cache_bytes);
    } else {
        add_stream(model, &tree.walk, lines, false);
    }
    return tree;
}

int64_t mttkrp_model_tree_bytes(const mttkrp_model *model, const tree_shape *tree)
{
    return csf_tree_bytes(tree->source.end - tree->source.first, is_whole(model, tree->source), tree->lead, tree->cut,
                          (int64_t)fibres_at(model, tree, tree->cut), mttkrp_model_rows(model, tree->source));
}

double mttkrp_model_build_seconds(const mttkrp_model *model, const tree_shape *tree)
{
    const double entry = SORT_SECONDS + GATHER_SECONDS * (tree->source.end - tree->source.first + 1);
    return tree->lead ? (double)mttkrp_model_rows(model, tree->source) * entry / sqrt(model->threads) : 0;
}

static int worthwhile_parts(const sweep_cost *cost, int64_t most)
{
    return (int)fmax(1, fmin((double)most, sweep_cost_seconds(cost) / MIN_PART_SECONDS));
}

static void share_out(sweep_cost *cost, int parts)
{
    const double *amount = cost->amount;
    cost->far_bytes = LINE_BYTES * (amount[COST_FAR_LINE] + amount[COST_DIRTY_LINE] + amount[COST_STREAM_LINE]);
    for (int kind = 0; kind < COST_KINDS; kind++)
        cost->amount[kind] /= parts;
    cost->amount[COST_REGION] = parts > 1;
}

sweep_cost mttkrp_model_walk(const mttkrp_model *model, const tree_shape *tree, mode_range target, int *parts)
{
    const int order = tree->source.end - tree->source.first, length = target.end - target.first;
    const int level = (target.first - tree->source.first - tree->lead + order) % order;
    const int64_t rows = mttkrp_model_rows(model, target);
    const double lines = (double)rows * row_lines(model);
    sweep_cost cost = tree->walk;
    if (level == 0) {
        for (int upper = 0; upper < length; upper++) {
            const sweep_cost unused = level_cost(model, tree, upper);
            sweep_cost_add(&cost, &unused, -1);
        }
        add_uses(model, &cost, (double)rows);
        add_stream(model, &cost, lines, true);
        *parts = worthwhile_parts(&cost, model->threads);
    } else {
        /* Each part adds into rows of its own, which must not dwarf the tree. They are cleared, and later summed. */
        const sweep_cost written = level_cost(model, tree, level);
        cost.amount[COST_OPERAND] += written.amount[COST_OPERAND] / 2;
        cost.amount[COST_VECTOR] += written.amount[COST_VECTOR];
        cost.amount[COST_NEAR_LINE] += written.amount[COST_NEAR_LINE];
        cost.amount[COST_DIRTY_LINE] += written.amount[COST_FAR_LINE];
        const int64_t copies = max64(1, mttkrp_model_rows(model, tree->source) / 4 / max64(rows, 1));
        *parts = worthwhile_parts(&cost, min64(model->threads, 1 + copies));
        add_stream(model, &cost, lines * *parts, true);
        add_stream(model, &cost, lines * (*parts - 1), false);
    }
    if (level > 0 || length > 1) /* private or kept rows */
        cost.amount[COST_PASSED_LINE] += lines * (*parts - 1) * (1 - lost_share(lines, model->last_cache_bytes));
    share_out(&cost, *parts);
    return cost;
}

sweep_cost mttkrp_model_dense_steps(const mttkrp_model *model)
{
    sweep_cost total = {0};
    const double row_steps = 1.6 * (double)(model->rank * model->vectors);
    for (int mode = 0; mode < model->order; mode++) {
        const double rows = (double)model->shape[mode];
        sweep_cost cost = {.amount[COST_SOLVE] = rows * row_steps, .flops = 3 * rows * model->rank * model->rank};
        add_stream(model, &cost, rows * row_lines(model), true);
        share_out(&cost, worthwhile_parts(&cost, model->threads));
        cost.amount[COST_SOLVE] += 8 * model->rank * row_steps; /* the inverse, on one thread */
        sweep_cost_add(&total, &cost, 1);
    }
    return total;
}
