#include "tiler/kernel/kernel_choice.h"

#include "base/random.h"

#include <math.h>
#include <string.h>

enum {
    MAX_BLOCK_ENTRIES = 16384,
    MAX_RUN_ENTRIES = 512,
    TYPICAL_STEPS = 256,
    MAX_STEPS = 4096,              /* in a block of the sum */
    MAX_PANEL_BYTES = 4 << 20,     /* for each thread */
    MAX_WORKSPACE_BYTES = 24 << 20 /* in panels and private copies, unless that is a small share of the operands */
};

bool kernel_workspace_is_modest(const kernel_plan *k, const layout_cost *layout)
{
    const kernel_shape *s = k->shape;
    int64_t panels = 0, operands = 0;
    for (int i = 0; i < layout->access_count; i++) {
        const operand_access *a = &layout->accesses[i];
        const array *stored = s->nest->references[s->operands[a->operand].buffer].value->array;
        operands = saturating_add(operands, array_elements(stored) * dtype_bytes(stored->type));
        if (a->packed != BUNDLE_COUNT)
            panels += k->bundles[a->packed].block * kernel_panel_stride(k, a->packed) * dtype_bytes(s->type);
    }
    int64_t parts = 1, copies = kernel_partial_count(k, k->grid);
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
        parts *= k->grid.parts[b];
    /* Threads beyond those planned for are not held back for the sake of their panels. */
    int64_t whole = saturating_add(min64(parts, k->threads) * panels,
                                   saturating_mul(k->grid.parts[BUNDLE_SUM] - 1, kernel_partial_bytes(k)));
    return panels <= MAX_PANEL_BYTES && !(s->nest->epilogue && copies) &&
           whole <= max64(MAX_WORKSPACE_BYTES, operands / 12);
}

void kernel_set_block(kernel_plan *k, bundle_kind kind, double points)
{
    bundle *b = &k->bundles[kind];
    int64_t most = MAX_BLOCK_ENTRIES / b->entries;
    if (kind == BUNDLE_SUM) {
        int64_t width = kernel_step_points(k, kind);
        /* A tile adds up its chains in one more chain. */
        const int64_t chain = kernel_chain(k), steps = chain ? min64(chain * chain, MAX_STEPS) : MAX_STEPS;
        points = fmax(fmin(points, (double)(steps * width)), (double)width);
        int64_t parts = b->outer == 1 ? k->grid.parts[kind] : 1;
        int64_t even = even_share(ceil_div(b->inner, parts), (int64_t)points);
        b->chunk = min64(round_up(even, even >= 8 * (int64_t)k->lanes ? max64(width, k->lanes) : width), b->inner);
        most = MAX_RUN_ENTRIES;
    }
    double tiles = fmin(points / (double)min64(bundle_tile_points(b), b->inner * b->outer), (double)most);
    b->block = even_share(kernel_part_tiles(k, kind), (int64_t)tiles);
}

void kernel_set_typical_sum(kernel_plan *k)
{
    kernel_set_block(k, BUNDLE_SUM, (double)TYPICAL_STEPS * (k->vector == BUNDLE_SUM ? k->lanes : 1));
}

double kernel_block_points(const kernel_plan *k, bundle_kind kind)
{
    const bundle *b = &k->bundles[kind];
    return (double)b->block * (double)min64(bundle_tile_points(b), b->inner * b->outer);
}

void kernel_set_order(kernel_plan *k, const bundle_kind *order)
{
    bundle_kind sorted[BUNDLE_COUNT];
    int placed = 0;
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < BUNDLE_COUNT; i++)
            if ((k->bundles[order[i]].block < kernel_part_tiles(k, order[i])) == pass)
                sorted[placed++] = order[i];
    memcpy(k->order, sorted, sizeof sorted);
}

const bundle_kind kernel_orders[KERNEL_ORDERS][BUNDLE_COUNT] = {
    {BUNDLE_BATCH, BUNDLE_ROW, BUNDLE_SUM, BUNDLE_COLUMN}, {BUNDLE_BATCH, BUNDLE_COLUMN, BUNDLE_SUM, BUNDLE_ROW},
    {BUNDLE_BATCH, BUNDLE_ROW, BUNDLE_COLUMN, BUNDLE_SUM}, {BUNDLE_BATCH, BUNDLE_COLUMN, BUNDLE_ROW, BUNDLE_SUM},
    {BUNDLE_BATCH, BUNDLE_SUM, BUNDLE_ROW, BUNDLE_COLUMN}, {BUNDLE_BATCH, BUNDLE_SUM, BUNDLE_COLUMN, BUNDLE_ROW},
    {BUNDLE_COLUMN, BUNDLE_SUM, BUNDLE_ROW, BUNDLE_BATCH}};

bool bundle_set_tile(bundle *b, int count, int width, bool runs_on)
{
    b->chunk = runs_on ? width : (int64_t)count * width;
    b->entries = runs_on ? count : 1;
    if (runs_on)
        return count > 1 && b->outer > 1 && b->inner % ((int64_t)count * width) && count <= bundle_entry_count(b);
    return count <= ceil_div(b->inner, width);
}

bool kernel_packing_serves(const kernel_plan *k, bundle_kind side)
{
    bool packs = false;
    for (int operand = 1; operand < k->shape->operand_count; operand++)
        packs = packs || kernel_packs(k, operand) == side;
    return !k->bundles[side].packed || (packs && k->vector == BUNDLE_COLUMN);
}

void kernel_drop_empty_parts(kernel_plan *k)
{
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
        k->grid.parts[b] = (int)ceil_div(bundle_tile_count(&k->bundles[b]), kernel_part_tiles(k, b));
}

static int width_along(const kernel_plan *k, bundle_kind kind)
{
    return k->vector == kind ? k->lanes * k->unroll : 1;
}

static bool settle_loops(kernel_plan *k)
{
    loop_set placed = 0;
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++) {
        bundle *b = &k->bundles[kind];
        loop_set allowed = kind == BUNDLE_SUM ? k->shape->sum_loops : k->shape->output_loops;
        b->set = 0;
        b->inner = b->outer = 1;
        for (int l = 0; l < b->loop_count; l++) {
            if (b->loops[l] >= NEST_MAX_LOOPS || !(allowed & ~placed & LOOP_BIT(b->loops[l])))
                return false;
            b->set |= LOOP_BIT(b->loops[l]);
            placed |= b->set;
            b->outer *= b->inner;
            b->inner = k->shape->extent[b->loops[l]];
        }
    }
    return placed == (k->shape->sum_loops | k->shape->output_loops);
}

static bool bundle_is_sound(const kernel_plan *k, bundle_kind kind)
{
    const bundle *b = &k->bundles[kind];
    int width = width_along(k, kind);
    if (b->chunk < 1 || b->entries < 1 || b->block < 1 || b->block > MAX_BLOCK_ENTRIES / b->entries ||
        b->chunk >= b->inner + width)
        return false;
    if (kind == BUNDLE_BATCH)
        return b->chunk == 1 && b->entries == 1 && b->block == 1 && !b->packed;
    if (kind == BUNDLE_SUM)
        return b->entries == 1 && !b->packed && b->chunk <= b->inner && b->block <= MAX_RUN_ENTRIES &&
               b->chunk <= 2 * (int64_t)MAX_STEPS * width / b->block;
    int most = kind == BUNDLE_ROW ? KERNEL_MAX_ROWS : KERNEL_MAX_COLUMNS;
    bool shaped = b->entries == 1 ? b->chunk % width == 0 : b->chunk == width && b->entries <= bundle_entry_count(b);
    return shaped && b->chunk / width * b->entries <= most && kernel_packing_serves(k, kind);
}

bool kernel_plan_settle(kernel_plan *k)
{
    bool along_sum = k->vector == BUNDLE_SUM && k->shape->sum_loops;
    if ((!along_sum && k->vector != BUNDLE_COLUMN) || k->unroll < 1 ||
        k->unroll > (along_sum ? KERNEL_MAX_UNROLL : 1) || !settle_loops(k))
        return false;
    const bundle *columns = &k->bundles[BUNDLE_COLUMN];
    if (k->shape->spread.width &&
        (along_sum || !columns->loop_count || columns->loops[columns->loop_count - 1] != k->shape->spread.loop))
        return false;
    unsigned ordered = 0;
    int64_t parts = 1;
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++) {
        if (!bundle_is_sound(k, b) || (unsigned)k->order[b] >= BUNDLE_COUNT || k->grid.parts[b] < 1)
            return false;
        ordered |= 1U << k->order[b];
        parts = saturating_mul(parts, k->grid.parts[b]);
    }
    if (ordered != (1U << BUNDLE_COUNT) - 1 || parts > k->threads)
        return false;
    kernel_drop_empty_parts(k);
    arena scratch = {0};
    layout_cost layout = kernel_layout_cost(&scratch, k);
    bool fits = kernel_tile_fits(k, &layout) && kernel_workspace_is_modest(k, &layout);
    arena_free(&scratch);
    return fits;
}

bool kernel_plans_equal(const kernel_plan *one, const kernel_plan *other)
{
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++) {
        const bundle *a = &one->bundles[kind], *b = &other->bundles[kind];
        if (a->set != b->set || memcmp(a->loops, b->loops, (size_t)a->loop_count) != 0 || a->chunk != b->chunk ||
            a->entries != b->entries || a->block != b->block || a->packed != b->packed ||
            one->order[kind] != other->order[kind] || one->grid.parts[kind] != other->grid.parts[kind])
            return false;
    }
    return one->vector == other->vector && one->unroll == other->unroll && one->rows_outside == other->rows_outside &&
           one->looks_ahead == other->looks_ahead;
}

double kernel_modelled_seconds(const kernel_plan *k)
{
    arena scratch = {0};
    layout_cost layout = kernel_layout_cost(&scratch, k);
    work done = kernel_work(k, &layout);
    arena_free(&scratch);
    return time_model_seconds(time_model_of(k->machine), &done);
}

double kernel_core_seconds(const kernel_plan *k, const layout_cost *layout)
{
    work done = kernel_core_work(k, layout);
    return time_model_seconds(time_model_of(k->machine), &done);
}

/* Of a depthwise layer of MobileNet v2 whose threads read each other's results. */
static const double FOREIGN_SLOWDOWN = 1.5;

static bool leaves_its_cache(const kernel_plan *k)
{
    return k->shape->panels && k->grid.parts[kernel_layer_shares_rows(k) ? BUNDLE_COLUMN : BUNDLE_ROW] > 1;
}

double kernel_rated_seconds(const kernel_plan *k, const layout_cost *layout)
{
    work done = kernel_work(k, layout);
    return time_model_seconds(time_model_of(k->machine), &done) * (kernel_workspace_is_modest(k, layout) ? 1 : 1e6) *
           (leaves_its_cache(k) ? FOREIGN_SLOWDOWN : 1);
}

/* Another number of columns, with as many rows as then fit or a few less. */
static bool vary_tile(kernel_plan *k, uint64_t *seed)
{
    bundle *rows = &k->bundles[BUNDLE_ROW], *columns = &k->bundles[BUNDLE_COLUMN];
    int width = width_along(k, BUNDLE_COLUMN);
    int count = (int)(bundle_tile_points(columns) / width + random_between(seed, -2, 2));
    if (count < 1 || !(bundle_set_tile(columns, count, width, random_bits(seed) % 2) ||
                       bundle_set_tile(columns, count, width, false)))
        return false;
    arena scratch = {0};
    layout_cost layout = kernel_layout_cost(&scratch, k);
    int most = KERNEL_MAX_ROWS;
    while (most > 1 && !(bundle_set_tile(rows, most, 1, true) + bundle_set_tile(rows, most, 1, false) &&
                         kernel_tile_fits(k, &layout)))
        most--;
    arena_free(&scratch);
    count = (int)random_between(seed, (3 * most + 3) / 4, most);
    return bundle_set_tile(rows, count, 1, random_bits(seed) % 2) || bundle_set_tile(rows, count, 1, false);
}

bool kernel_plan_vary(kernel_plan *k, uint64_t *seed)
{
    enum { BLOCK, ORDER = 3, TILE_ORDER, LOOKING_AHEAD, PACKING, TILE, GRID };
    double points[BUNDLE_COUNT];
    for (bundle_kind b = BUNDLE_ROW; b < BUNDLE_COUNT; b++)
        points[b] = kernel_block_points(k, b);
    const kernel_plan before = *k;
    const bundle_kind *order = before.order;
    int64_t change = random_between(seed, BLOCK, GRID - (k->threads == 1));
    if (change < ORDER) {
        points[BUNDLE_ROW + change] *= exp2(random_bits(seed) % 2 ? 0.6 + 2.5 * pow(random_unit(seed), 2)
                                                                  : -0.5 - 2.5 * pow(random_unit(seed), 2));
    } else if (change == ORDER) {
        order = kernel_orders[random_between(seed, 0, KERNEL_ORDERS - 1)];
    } else if (change == TILE_ORDER) {
        k->rows_outside = !k->rows_outside;
    } else if (change == LOOKING_AHEAD) {
        bundle_kind innermost = k->order[BUNDLE_COUNT - 1] ? k->order[BUNDLE_COUNT - 1] : BUNDLE_ROW;
        k->looks_ahead = !k->looks_ahead;
        if (k->looks_ahead)
            points[innermost] = fmin(points[innermost], exp2((double)random_between(seed, 4, 8)));
    } else if (change == PACKING) {
        bundle *side = &k->bundles[random_between(seed, BUNDLE_ROW, BUNDLE_COLUMN)];
        side->packed = !side->packed;
    } else if (change == GRID) {
        k->grid = (thread_grid){{1, 1, 1, 1}};
        for (int left = k->threads, factor = 2; left > 1; factor++)
            for (; left % factor == 0; left /= factor)
                k->grid.parts[random_between(seed, 0, BUNDLE_COUNT - 1)] *= factor;
    } else if (!vary_tile(k, seed)) {
        return false;
    }
    for (bundle_kind b = BUNDLE_ROW; b < BUNDLE_COUNT; b++)
        if (change >= TILE || points[b] != kernel_block_points(k, b))
            kernel_set_block(k, b, points[b]);
    kernel_set_order(k, order);
    return kernel_plan_settle(k);
}
