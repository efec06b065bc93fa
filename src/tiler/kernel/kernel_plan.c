#include "tiler/kernel/kernel_plan.h"

enum { MIN_STEPS_IGNORING_NAN = 16, MIN_CONTRACTION_TILE = 12 };

const char *const bundle_names[BUNDLE_COUNT] = {"batch", "row", "column", "sum"};

extent_list kernel_inner_extents(const kernel_plan *k, bundle_kind kind)
{
    static int64_t one = 1;
    const bundle *b = &k->bundles[kind];
    return b->loop_count ? k->shape->extents[b->loops[b->loop_count - 1]] : (extent_list){.count = 1, .values = &one};
}

bool kernel_inner_is_multiple(const kernel_plan *k, bundle_kind kind, int64_t number)
{
    const extent_list inner = kernel_inner_extents(k, kind);
    if (inner.is_open)
        return number == 1;
    for (int e = 0; e < inner.count; e++)
        if (inner.values[e] % number)
            return false;
    return true;
}

bool kernel_has_one_block(const kernel_plan *k, bundle_kind kind)
{
    const bundle *b = &k->bundles[kind];
    const open_sizes *generic = k->shape->tiling->generic;
    for (int l = 0; generic && l < b->loop_count; l++)
        if (k->shape->extents[b->loops[l]].is_open)
            return false;
    return b->block >= bundle_tile_count(b);
}

/* A bit for each number of entries that may be left over when a box is cut into tiles that run on. */
static unsigned entries_left_over(const kernel_plan *k, const bundle *b)
{
    unsigned remainders = 1U << 1;
    for (int l = 0; l < b->loop_count; l++) {
        const extent_list *extents = &k->shape->extents[b->loops[l]];
        const int64_t chunk = l == b->loop_count - 1 ? b->chunk : 1;
        const unsigned before = remainders;
        remainders = 0;
        for (int r = 0; r < b->entries; r++)
            for (int e = 0; (before >> r & 1) && e < extents->count; e++)
                remainders |= 1U << r * ceil_div(extents->values[e], chunk) % b->entries;
    }
    return remainders;
}

/* Whether some box has a register tile of so many points along a side. */
static bool has_tile_of(const kernel_plan *k, bundle_kind side, int64_t points)
{
    const bundle *b = &k->bundles[side];
    if (points == bundle_tile_points(b))
        return b->entries > 1 ? bundle_entry_count(b) >= b->entries : b->inner >= b->chunk;
    if (b->entries > 1)
        return points % b->chunk == 0 && (entries_left_over(k, b) >> points / b->chunk & 1);

    const extent_list inner = kernel_inner_extents(k, side);
    for (int e = 0; e < inner.count; e++)
        if (inner.values[e] % b->chunk == points)
            return true;
    return false;
}

bool kernel_runs_pieces(const kernel_plan *k, bundle_kind side)
{
    const bundle *b = &k->bundles[side];
    if (b->entries == 1)
        return b->chunk > 1 && kernel_inner_extents(k, side).is_open;
    for (int l = 0; l < b->loop_count; l++)
        if (k->shape->extents[b->loops[l]].is_open)
            return true;
    return false;
}

/* A piece has all the rows or vectors of a tile, or a power of two of them. Only a whole tile does without a mask. */
static int piece_sizes(const kernel_plan *k, bundle_kind side, tile_size *sizes)
{
    const bundle *b = &k->bundles[side];
    const int width = side == k->vector ? k->lanes : 1, places = (int)bundle_tile_points(b) / width;
    const bool is_masked = width > 1 && b->entries == 1;
    int count = 0;
    if (is_masked)
        sizes[count++] = (tile_size){places * width, false};
    for (int taken = places; taken > (k->folds_rows && side == BUNDLE_ROW); taken--)
        if (taken == places || !(taken & (taken - 1)))
            sizes[count++] = (tile_size){taken * width, is_masked};
    return count;
}

int kernel_tile_sizes(const kernel_plan *k, bundle_kind side, tile_size sizes[KERNEL_MAX_TILE_SIZES])
{
    if (kernel_runs_pieces(k, side))
        return piece_sizes(k, side, sizes);

    int count = 0;
    for (int points = (int)bundle_tile_points(&k->bundles[side]); points > 0; points--)
        if (has_tile_of(k, side, points))
            sizes[count++] = (tile_size){points, false};
    return count;
}

bool kernel_operand_depends(const kernel_plan *k, bundle_kind kind, int operand)
{
    const kernel_operand *o = &k->shape->operands[operand];
    for (int g = 0; g < o->guards.count; g++)
        if (kernel_depends(k, kind, o->guards.items[g].form))
            return true;
    return kernel_depends(k, kind, o->offset.form);
}

bundle_kind kernel_packs(const kernel_plan *k, int operand)
{
    if ((!k->bundles[BUNDLE_ROW].packed && !k->bundles[BUNDLE_COLUMN].packed) || kernel_spreads(k->shape, operand))
        return BUNDLE_COUNT;
    bool rows = kernel_operand_depends(k, BUNDLE_ROW, operand);
    if (rows == kernel_operand_depends(k, BUNDLE_COLUMN, operand) || !kernel_operand_depends(k, BUNDLE_SUM, operand))
        return BUNDLE_COUNT;
    bundle_kind side = rows ? BUNDLE_ROW : BUNDLE_COLUMN;
    return k->bundles[side].packed ? side : BUNDLE_COUNT;
}

int kernel_pack_depth(const kernel_plan *k, int operand)
{
    int depth = BUNDLE_COUNT;
    while (!kernel_operand_depends(k, k->order[depth - 1], operand))
        depth--;
    return depth;
}

/* An odd number of lines, so that the panels fall into different cache sets, with room for a vector to overshoot. */
int64_t kernel_panel_stride(const kernel_plan *k, bundle_kind side)
{
    if (side == BUNDLE_ROW && kernel_skips_zeros(k))
        return MARKED_ROW_WORDS * (int64_t)sizeof(uint64_t) / dtype_bytes(k->shape->type);

    const bundle *sum = &k->bundles[BUNDLE_SUM];
    int64_t line = KERNEL_LINE / dtype_bytes(k->shape->type);
    int64_t elements = sum->block * sum->chunk * bundle_tile_points(&k->bundles[side]) + k->lanes;
    return (ceil_div(elements, line) | 1) * line;
}

/* Whether a form changes along a side of one register tile. */
static bool changes_in_tile(const kernel_plan *k, bundle_kind side, int form)
{
    return k->bundles[side].entries > 1 ? kernel_depends(k, side, form) : kernel_stride(k, side, form) != 0;
}

bool kernel_decides_rows(const kernel_plan *k, const condition *c)
{
    return !changes_in_tile(k, BUNDLE_COLUMN, c->form) && !kernel_stride(k, k->vector, c->form);
}

bool kernel_decides_tile(const kernel_plan *k, const condition *c)
{
    return kernel_decides_rows(k, c) && !changes_in_tile(k, BUNDLE_ROW, c->form);
}

bool kernel_unrolls_run(const kernel_plan *k)
{
    const bundle *sum = &k->bundles[BUNDLE_SUM];
    return k->vector == BUNDLE_COLUMN && sum->chunk == sum->inner && sum->chunk <= KERNEL_SHORT_RUN &&
           k->bundles[BUNDLE_ROW].entries == 1 &&
           k->shape->body.count <= 2 * (k->shape->operand_count + k->shape->epilogue_operand_count) + 8;
}

bool kernel_joins_runs(const kernel_plan *k)
{
    const kernel_shape *s = k->shape;
    const bundle *sum = &k->bundles[BUNDLE_SUM];
    if (!k->bundles[BUNDLE_ROW].packed || sum->block == 1 || s->constraints.count ||
        !kernel_inner_is_multiple(k, BUNDLE_SUM, sum->chunk))
        return false;
    for (int operand = 1; operand < s->operand_count; operand++)
        if (kernel_packs(k, operand) == BUNDLE_COUNT)
            return false;
    for (int o = 0; o < s->body.count; o++)
        if (s->body.operations[o].kind == EXPR_INDEX)
            return false;
    return true;
}

bool kernel_skips_zeros(const kernel_plan *k)
{
    const kernel_shape *s = k->shape;
    const bundle *sum = &k->bundles[BUNDLE_SUM];
    return s->zeros && k->vector == BUNDLE_COLUMN && bundle_tile_points(&k->bundles[BUNDLE_ROW]) == 1 &&
           sum->block == 1 && sum->chunk <= KERNEL_MARKED_STEPS && sum->chunk % k->lanes == 0 &&
           kernel_packs(k, s->zeros) == BUNDLE_ROW && kernel_packs(k, s->panels) != BUNDLE_ROW &&
           kernel_stride(k, BUNDLE_SUM, s->operands[s->zeros].offset.form) == 1;
}

bool kernel_finishes_in_registers(const kernel_plan *k)
{
    const kernel_shape *s = k->shape;
    return s->nest->epilogue && s->sum_loops && !s->ends_in_series && k->vector == BUNDLE_COLUMN &&
           kernel_has_one_block(k, BUNDLE_SUM) && !(s->tiling->cut & s->whole_sum_loops) && !kernel_ignores_nan(k) &&
           !kernel_multiplies_padding(k) && !kernel_transposes(k, 0);
}

/* Whether some read serves all the rows, or all the columns, of a register tile. */
static bool reuses_along(const kernel_plan *k, bundle_kind side)
{
    for (int operand = 1; k->bundles[side].set && operand < k->shape->operand_count; operand++)
        if (!kernel_operand_depends(k, side, operand))
            return true;
    return false;
}

bool kernel_ignores_nan(const kernel_plan *k)
{
    const kernel_shape *s = k->shape;
    const bundle *sum = &k->bundles[BUNDLE_SUM];
    if ((s->nest->reduce != REDUCE_MAX && s->nest->reduce != REDUCE_MIN) || s->type == DTYPE_I64)
        return false;
    const bool reuses = reuses_along(k, BUNDLE_ROW) || reuses_along(k, BUNDLE_COLUMN);
    return reuses && !kernel_multiplies_padding(k) &&
           sum->inner * sum->outer >= MIN_STEPS_IGNORING_NAN * (k->vector == BUNDLE_SUM ? (int64_t)k->lanes : 1);
}

bool kernel_multiplies_padding(const kernel_plan *k)
{
    const kernel_shape *s = k->shape;
    if (kernel_skips_zeros(k))
        return false;
    for (int o = 0; o < s->body.count; o++)
        for (int f = 0; s->padded[o].masks && f < s->padded[o].count; f++) {
            const int operand = s->operand_of[s->padded[o].reads[f]];
            const kernel_operand *read = &s->operands[operand];
            if (operand < s->operand_count && kernel_packs(k, operand) != BUNDLE_COUNT)
                return true;
            for (int g = 0; read->absorbs && g < read->guards.count; g++)
                if (!kernel_decides_rows(k, &read->guards.items[g]))
                    return true;
        }
    return false;
}

int kernel_chain(const kernel_plan *k)
{
    const kernel_shape *s = k->shape;
    if (s->operands[0].type != DTYPE_F32 || s->nest->reduce != REDUCE_SUM)
        return 0;
    const int64_t points = bundle_tile_points(&k->bundles[BUNDLE_ROW]) * bundle_tile_points(&k->bundles[BUNDLE_COLUMN]);
    const bool contracts = points >= MIN_CONTRACTION_TILE * (k->vector == BUNDLE_COLUMN ? (int64_t)k->lanes : 1) &&
                           reuses_along(k, BUNDLE_ROW) && reuses_along(k, BUNDLE_COLUMN);
    return contracts || kernel_skips_zeros(k) ? ARITHMETIC_CONTRACTION_CHAIN : ARITHMETIC_CHAIN;
}

/* A sum down the columns has blocks of 8 or 16 rows. For so few of them, totals in f64 cost a third more time. */
enum { MAX_SHORT_BLOCKS = 128 };

bool kernel_widens_sum(const kernel_plan *k)
{
    if (k->machine->gpu || k->shape->tiling->has_wide_result)
        return !k->machine->gpu;
    const bundle *sum = &k->bundles[BUNDLE_SUM];
    const int64_t blocks = bundle_tile_count(sum) / sum->block * k->shape->tiling->boxes_per_element;
    const int64_t max_blocks = k->vector == BUNDLE_COLUMN ? MAX_SHORT_BLOCKS : ARITHMETIC_CHAIN;
    return !k->shape->tiling->generic && blocks > max_blocks && kernel_chain(k) && blocks > kernel_chain(k);
}

int64_t kernel_partial_bytes(const kernel_plan *k)
{
    const array *output = k->shape->nest->references[0].value->array;
    return round_up(array_elements(output) * dtype_bytes(kernel_widens_sum(k) ? DTYPE_F64 : output->type), KERNEL_LINE);
}

bool kernel_splits_sum(const kernel_plan *k)
{
    return tiling_has_threads(k->shape->tiling) ? k->shape->tiling->splits_sum : k->shape->sum_loops != 0;
}

int kernel_partial_count(const kernel_plan *k, thread_grid grid)
{
    if (k->shape->tiling->has_wide_result)
        return 0;
    return (kernel_splits_sum(k) ? grid.parts[BUNDLE_SUM] : 1) - !kernel_widens_sum(k);
}

bool kernel_streams_result(const kernel_plan *k)
{
    const kernel_shape *s = k->shape;
    const machine *m = k->machine;
    const array *result = s->whole->references[0].value->array;
    if (s->whole_sum_loops || s->whole->accumulates || s->limits.count || s->tiling->generic ||
        (s->tiling->cut && !s->tiling->leaves_result) || m->vector.bytes < 32 || result->type != s->type ||
        array_elements(result) * dtype_bytes(result->type) < m->caches[m->cache_count - 1].bytes)
        return false;

    /* An update in place has its lines in the cache already. */
    for (int r = 1; r < s->whole->reference_count; r++)
        if (s->whole->references[r].value->array == result &&
            reference_equal(&(reference){s->whole->references[0].value, s->whole->references[r].subscripts},
                            &s->whole->references[0]))
            return false;
    return kernel_stores_vectors(k);
}

bool kernel_pack_transposes(const kernel_plan *k, int operand)
{
    int form = k->shape->operands[operand].offset.form;
    bundle_kind side = kernel_packs(k, operand);
    return kernel_is_contiguous(k->shape, &k->shape->operands[operand], kernel_stride(k, BUNDLE_SUM, form)) &&
           2 * k->bundles[BUNDLE_SUM].chunk >= k->lanes &&
           (kernel_stride(k, side, form) != 1 || k->bundles[side].chunk == 1);
}

bool kernel_transposes(const kernel_plan *k, int operand)
{
    const kernel_operand *o = &k->shape->operands[operand];
    const bundle *rows = &k->bundles[BUNDLE_ROW];
    int64_t across = kernel_stride(k, BUNDLE_COLUMN, o->offset.form);
    return k->vector == BUNDLE_COLUMN && across != 0 && across != 1 &&
           kernel_stride(k, BUNDLE_ROW, o->offset.form) == 1 && 4 * rows->chunk > k->lanes && rows->chunk > 1 &&
           !o->guards.count && o->type == k->shape->type &&
           (operand || !(kernel_widens_sum(k) || kernel_interleaves(k)));
}

bool kernel_stores_vectors(const kernel_plan *k)
{
    return k->vector == BUNDLE_COLUMN &&
           (kernel_stride(k, BUNDLE_COLUMN, k->shape->operands[0].offset.form) == 1 || kernel_interleaves(k));
}

bool kernel_interleaves(const kernel_plan *k)
{
    const kernel_operand *o = &k->shape->operands[0];
    const bundle *rows = &k->bundles[BUNDLE_ROW];
    return k->vector == BUNDLE_COLUMN && k->lanes > 1 && kernel_stride(k, BUNDLE_COLUMN, o->offset.form) == 2 &&
           kernel_stride(k, BUNDLE_ROW, o->offset.form) == 1 && rows->inner == 2 && !k->shape->tiling->generic &&
           kernel_inner_is_multiple(k, BUNDLE_ROW, 2) && bundle_tile_points(rows) % 2 == 0 && !o->guards.count &&
           o->type == k->shape->type && !kernel_widens_sum(k);
}
