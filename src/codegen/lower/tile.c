/* The functions that run a register tile.
 *
 * A max or min that ignores NaN is several times faster than one that passes it on, and raises a flag when it meets
 * one. So such a tile first runs without care, and if the flag is then up, a careful twin runs in its place. Likewise a
 * tile multiplies padding as it does any number, and only if that gives a NaN runs again with masks. */
#include "codegen/lower/tile.h"

#include "codegen/lower/tile_map.h"
#include "tiler/kernel/kernel_choice.h"

enum { INLINED_STEPS = 16, RARE = 8 };

static void sort_conditions(tile *t, bool masks_padding)
{
    const kernel_shape *s = t->shape;
    arena *a = t->w->arena;
    for (int c = 0; c < s->constraints.count; c++) {
        const condition *constraint = &s->constraints.items[c];
        condition_list_add(a, kernel_decides_rows(t->plan, constraint) ? &t->skips : &t->masks, *constraint);
        condition_list_add(a, &t->tests, *constraint);
    }
    for (int operand = 1; operand < s->operand_count; operand++) {
        const kernel_operand *o = &s->operands[operand];
        for (int g = 0; g < o->guards.count && kernel_packs(t->plan, operand) == BUNDLE_COUNT; g++) {
            condition_list_add(a, &t->tests, o->guards.items[g]);
            if (o->absorbs && kernel_decides_rows(t->plan, &o->guards.items[g]))
                condition_list_add(a, &t->skips, o->guards.items[g]);
            else if (o->absorbs && masks_padding)
                condition_list_add(a, &t->masks, o->guards.items[g]);
        }
    }
}

static bool is_rare_edge(const kernel_plan *k, bundle_kind side, int points)
{
    const bundle *b = &k->bundles[side];
    if (points == bundle_tile_points(b))
        return false;
    const bool only_in_short_boxes = kernel_runs_pieces(k, side) || points != bundle_edge_points(b);
    return only_in_short_boxes || (b->entries > 1 ? bundle_tile_count(b) : b->inner / b->chunk) >= RARE;
}

static tile plan_tile(const lowering *kernel, int rows, tile_size columns, bool masks_padding)
{
    const kernel_plan *k = kernel->plan;
    tile t = {.w = ARENA_COPY(kernel->arena, kernel, 1),
              .plan = k,
              .shape = k->shape,
              .rows = rows,
              .column_points = columns.points,
              .column_width = k->vector == BUNDLE_COLUMN ? k->lanes : 1,
              .is_masked = columns.is_masked,
              .step = ANY_STEP};
    t.step_width = k->lanes / t.column_width;
    t.columns = (int)ceil_div(columns.points, t.column_width);
    t.is_rare = t.is_masked || is_rare_edge(k, BUNDLE_ROW, rows) || is_rare_edge(k, BUNDLE_COLUMN, columns.points);
    sort_conditions(&t, masks_padding);

    /* A block that is only a little longer than a chain is not worth cutting. */
    const int chain = k->shape->type == DTYPE_F32 ? kernel_chain(k) : 0;
    const int64_t steps = (k->has_open_blocks ? 1 : k->bundles[BUNDLE_SUM].block) * kernel_run_steps(k);
    t.chain = 2 * steps > 3 * (int64_t)chain ? chain : 0;
    return t;
}

/* A kernel without a sum may overwrite an operand, which it reads before it stores. */
static form_type apart(const lowering *w, form_type pointer)
{
    return w->shape->sum_loops ? form_unaliased(pointer) : pointer;
}

/* The parameters that lower_tile_operands has the arguments for, with the output before them and the tables after. */
static void operand_parameters(lowering *w, bool in_place)
{
    w->out = form_parameter(w->f, "out", apart(w, form_pointer(form_scalar(w->target))));
    for (int operand = 1; operand < w->shape->operand_count; operand++) {
        const kernel_operand *o = &w->shape->operands[operand];
        if (!in_place && kernel_packs(w->plan, operand) != BUNDLE_COUNT)
            w->panels[operand] =
                form_parameter(w->f, FORMAT(w, "panel%d", operand), form_unaliased(form_read_only_pointer(w->scalar)));
        else if (!w->buffers[o->buffer])
            w->buffers[o->buffer] = form_parameter(w->f, FORMAT(w, "x%d", o->buffer),
                                                   apart(w, form_read_only_pointer(form_scalar(o->type))));
    }
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++)
        w->tables[kind] = lower_table_parameter(w, kind);
}

void lower_tile_operands(const lowering *w, form_list *arguments, bool in_place)
{
    bool *is_listed = ARENA_NEW(w->arena, bool, w->shape->nest->reference_count);
    for (int operand = 1; operand < w->shape->operand_count; operand++) {
        const int buffer = w->shape->operands[operand].buffer;
        if (!in_place && kernel_packs(w->plan, operand) != BUNDLE_COUNT) {
            PUSH(arguments, w->panels[operand]);
        } else if (!is_listed[buffer]) {
            PUSH(arguments, w->buffers[buffer]);
            is_listed[buffer] = true;
        }
    }
}

static void start_function(tile *t, const char *suffix, form_inlining inlining, form_type result)
{
    *t->w = lower_function(t->w, suffix, inlining, result);
    t->f = t->w->f;
}

static void declare_sizes(tile *t)
{
    lower_declare_strides(t->w);
    form_value count = entry_count(AT(t->w->tables[BUNDLE_COLUMN], 0));
    t->last_lanes = form_let(t->f, "last_lanes", SPAN(0, SUB(count, t->column_points - t->column_width)));
}

/* A tile with no element to store has no work, unless it must clear them. */
static void skip_unstored_tile(tile *t)
{
    form_if(form_not(tile_is_stored(t, false)));
    if (t->shape->clears) {
        form_if(t->fresh);
        tile_store(t, STAGE_CLEAR);
        form_end(t->f);
    }
    tile_return(t);
    form_end(t->f);
}

/* Whether an accumulator holds a NaN. Their sum then does. */
static form_value holds_nan(const tile *t)
{
    const int count = tile_place_count(t);
    form_value *sums = ARENA_COPY(t->w->arena, t->accumulators, count);
    for (int distance = 1; distance < count; distance *= 2)
        for (int number = 0; number + distance < count; number += 2 * distance)
            sums[number] = ADD(sums[number], sums[number + distance]);
    return form_has_nan(sums[0]);
}

static void sum_and_store(tile *t, bool is_long)
{
    for (int number = 0; number < tile_place_count(t); number++)
        t->accumulators[number] = form_variable(t->f, "a", lower_identity(t->w));
    if (is_long)
        tile_prefetch_output(t);
    tile_sum(t);

    if (t->probes)
        form_return_if(form_expect(holds_nan(t), false), form_truth(t->f, false));
    if (t->ignores_nan)
        form_return_if(form_met_invalid(t->f), form_truth(t->f, false));
    tile_store(t, t->finishes ? STAGE_EPILOGUE : STAGE_STORE);
}

/* The epilogue's operands come in the kernel's own list. */
static void declare_other_buffers(tile *t, form_value arrays)
{
    lowering *w = t->w;
    for (int r = 0; r < t->shape->nest->reference_count; r++) {
        const form_type stored = form_scalar(t->shape->nest->references[r].value->array->type);
        if (!w->buffers[r])
            w->buffers[r] =
                form_let(t->f, FORMAT(w, "x%d", r), form_convert(form_read_only_pointer(stored), AT(arrays, r)));
    }
    t->fresh = form_truth(t->f, true);
}

static const form_function *sum_function(tile *t, const char *suffix)
{
    lowering *w = t->w;
    const bundle *summed = &t->plan->bundles[BUNDLE_SUM];
    const bool is_long = summed->block * summed->chunk > INLINED_STEPS;
    const bool is_apart = is_long && !kernel_skips_zeros(t->plan);
    start_function(t, suffix, is_apart ? FUNCTION_NOT_INLINED : FUNCTION_INLINED,
                   t->ignores_nan || t->probes ? FORM_TYPE(TRUTH) : FORM_TYPE(VOID));
    operand_parameters(w, false);
    t->runs = lower_index_parameter(w, "runs");
    t->fresh = form_parameter(t->f, "fresh", FORM_TYPE(TRUTH));
    if (t->plan->looks_ahead) {
        w->queue = form_parameter(t->f, "queue", form_read_only_pointer(FORM_TYPE(UNSIGNED)));
        w->cursor = form_parameter(t->f, "cursor", FORM_TYPE(UNSIGNED));
        w->pace = form_parameter(t->f, "pace", FORM_TYPE(UNSIGNED));
    }
    if (t->finishes)
        declare_other_buffers(t, form_parameter(t->f, "arrays", ARRAYS_TYPE));

    declare_sizes(t);
    if (t->shape->stored.count)
        skip_unstored_tile(t);
    if (t->ignores_nan)
        form_clear_invalid(t->f);
    t->accumulators = ARENA_NEW(w->arena, form_value, tile_place_count(t));
    if (t->shape->sum_loops || t->tests.count)
        sum_and_store(t, is_long);
    else
        tile_map(t);
    tile_return(t);
    return t->f;
}

/* It runs right after the tile's last block of the sum, while the tile is in the first cache. */
static const form_function *epilogue_function(tile *t, const char *suffix)
{
    lowering *w = t->w;
    start_function(t, suffix, FUNCTION_NOT_INLINED, FORM_TYPE(VOID));
    w->out = form_parameter(t->f, "out", form_pointer(w->scalar));
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++)
        w->tables[kind] = lower_table_parameter(w, kind);
    form_value arrays = form_parameter(t->f, "arrays", ARRAYS_TYPE);

    declare_sizes(t);
    declare_other_buffers(t, arrays);
    tile_store(t, STAGE_EPILOGUE);
    return t->f;
}

tile_functions lower_tile(const lowering *kernel, int rows, tile_size columns)
{
    const char *suffix = FORMAT(kernel, "tile_%dx%d%s", rows, columns.points, columns.is_masked ? "_masked" : "");
    tile t = plan_tile(kernel, rows, columns, false);
    t.probes = kernel_multiplies_padding(t.plan);
    t.ignores_nan = kernel_ignores_nan(t.plan);
    t.finishes = kernel_finishes_in_registers(t.plan);

    tile_functions made = {.sum = sum_function(&t, suffix)};
    if (t.ignores_nan) {
        t.ignores_nan = false;
        t.is_rare = true;
        made.careful = sum_function(&t, FORMAT(kernel, "%s_careful", suffix));
    }
    if (t.shape->nest->epilogue && !t.finishes)
        made.epilogue = epilogue_function(&t, FORMAT(kernel, "%s_epilogue", suffix));
    return made;
}

/* A tile of one accumulator. It reads all operands in place, and assumes nothing about where it lies, like one of those
 * that run on past the end of a loop. */
static const form_function *masking_place(const lowering *kernel, int width)
{
    kernel_plan small = *kernel->plan;
    small.looks_ahead = false;
    for (bundle_kind side = BUNDLE_ROW; side <= BUNDLE_COLUMN; side++) {
        small.bundles[side].packed = false;
        bundle_set_tile(&small.bundles[side], 2, side == BUNDLE_ROW ? 1 : width, true);
    }
    lowering own = *kernel;
    own.plan = &small;

    tile t = plan_tile(&own, 1, (tile_size){.points = width}, true);
    t.is_rare = true;
    return sum_function(&t, "masking_place");
}

/* It runs one accumulator at a time, which is slow but takes little time to compile. */
const form_function *lower_masking_tile(const lowering *kernel)
{
    const int widths[BUNDLE_COUNT] = {
        [BUNDLE_ROW] = 1, [BUNDLE_COLUMN] = kernel->plan->vector == BUNDLE_COLUMN ? kernel->plan->lanes : 1};
    const form_function *one = masking_place(kernel, widths[BUNDLE_COLUMN]);
    lowering w = lower_function(kernel, "masking", FUNCTION_NOT_INLINED, FORM_TYPE(VOID));
    operand_parameters(&w, true);
    form_value runs = lower_index_parameter(&w, "runs"), fresh = form_parameter(w.f, "fresh", FORM_TYPE(TRUTH));
    lower_declare_strides(&w);

    for (bundle_kind side = BUNDLE_ROW; side <= BUNDLE_COLUMN; side++) {
        form_value points = lower_index_parameter(&w, lower_name(&w, side, "points"));
        form_value point = FOR(w.f, "point", 0, points, widths[side]);
        w.tables[side] = lower_piece(&w, side, w.tables[side], point, form_index(w.f, widths[side]));
    }

    form_list arguments = {0};
    PUSH(&arguments, w.out);
    lower_tile_operands(&w, &arguments, true);
    form_extend(&arguments, (form_list){BUNDLE_COUNT, w.tables});
    PUSH(&arguments, runs, fresh);
    form_do(form_call(w.f, one, arguments));
    form_end_all(w.f, 2);
    return w.f;
}
