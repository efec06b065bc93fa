/* The register tile. Its sum is a list of runs, each a loop of steps. Steps at which the whole tile is inside every
 * array and constraint take a loop without tests; the others take a checked one, which skips rows and masks lanes. */
#include "codegen/kernel_c_tile.h"

#include "tiler/kernel/kernel_choice.h"

#include <string.h>

enum { INLINED_STEPS = 16, RARE = 8, SPARE_LOADS = 4, STEPS_AHEAD = 8 };

static void update(tile *t, place at)
{
    const kernel_shape *s = t->w->shape;
    const char *name = tile_accumulator(t, at), *span = NULL;
    product summand = tile_product(t, &s->factors, at);
    if (t->stage == STAGE_CHECKED) {
        span = t->plan->vector == BUNDLE_SUM ? tile_lanes_in_range(t, at) : NULL;
        for (int m = 0; m < t->masks.count; m++)
            span = tile_clipped(t, span, &t->masks.items[m], at);
    }
    if (s->sum_loops && summand.last && !span) {
        text_line(t->out, "%s_ADD_PRODUCT(%s, %s, %s);", t->w->vector, name, summand.others, summand.last);
        return;
    }
    if (t->ignores_nan && !span) {
        text_line(t->out, "%s_into(&%s, %s);",
                  kernel_c_extreme_ignoring_nan(t->w, reduction_operation(s->nest->reduce)), name, summand.whole);
        return;
    }
    const char *next = s->sum_loops ? tile_reduced(t, name, summand.whole) : summand.whole;
    if (span)
        next = FORMAT(t->w, "%s_select(%s_among(%s), %s, %s)", t->w->vector, t->w->vector, span, next, name);
    text_line(t->out, "%s = %s;", name, next);
}

static void write_fast_step(tile *t)
{
    tile_begin_stage(t, STAGE_FAST);
    for (int number = 0; number < tile_place_count(t); number++)
        update(t, tile_place_at(t, number));
}

static bool changes_with_step(const tile *t, const condition_list *list)
{
    for (int c = 0; c < list->count; c++)
        if (kernel_stride(t->plan, BUNDLE_SUM, list->items[c].form))
            return true;
    return false;
}

static bool decides_run(const tile *t, const condition *c)
{
    return kernel_decides_tile(t->plan, c) && !kernel_stride(t->plan, BUNDLE_SUM, c->form);
}

/* The C that says whether a row has work at a step, or NULL if it always has in a run that is not skipped. */
static const char *row_is_live(const tile *t, int row)
{
    const char *all = NULL;
    for (int s = 0; s < t->skips.count; s++) {
        condition skip = t->skips.items[s];
        if (decides_run(t, &skip) || !tile_may_fail(t, &skip, (place){row, 0, 0}))
            continue;
        const char *holds =
            kernel_c_holds(t->w, tile_value_at(t, (form_term){.form = skip.form}, (place){row, 0, 0}), &skip);
        all = all ? FORMAT(t->w, "%s & %s", all, holds) : holds;
    }
    return all;
}

static void skip_dead_run(const tile *t)
{
    for (const condition *skip = t->skips.items; skip < t->skips.items + t->skips.count; skip++)
        if (decides_run(t, skip))
            text_line(t->out, "if (!%s) { continue; }",
                      kernel_c_holds(t->w, tile_value_at(t, (form_term){.form = skip->form}, (place){0, 0, 0}), skip));
}

/* A bit for each row that has work all through the run. Without any, it goes on to the next run. */
static void declare_live_rows(const tile *t)
{
    if (!t->skips.count || changes_with_step(t, &t->skips))
        return;
    text_line(t->out, "unsigned live = 0;");
    for (int row = 0; row < t->rows; row++) {
        const char *live = row_is_live(t, row);
        text_line(t->out, "live |= (unsigned)(%s) << %d;", live ? live : "1", row);
    }
    text_line(t->out, "if (!live) { continue; }");
}

/* Evaluates, outside the rows' branches, the parts of an operation that the rows share. */
static void evaluate_shared(tile *t, int o, bool *seen)
{
    const operation *op = &t->w->shape->body.operations[o];
    if (seen[o] || op->kind == EXPR_NUMBER)
        return;
    seen[o] = true;
    for (int number = 0; number < tile_place_count(t) / t->rows && !tile_varies(t, o, BUNDLE_ROW); number++)
        tile_evaluate(t, o, tile_place_at(t, number));
    for (int k = 0; k < expr_operand_count(op->kind); k++)
        evaluate_shared(t, op->operand[k], seen);
}

static void write_checked_step(tile *t)
{
    const kernel_shape *s = t->w->shape;
    size_t flags = (size_t)s->body.count * (size_t)tile_place_count(t);
    tile_begin_stage(t, STAGE_CHECKED);
    bool *seen = ARENA_NEW(t->w->arena, bool, s->body.count);
    for (int f = 0; f < s->factors.count && t->skips.count; f++)
        evaluate_shared(t, s->factors.operations[f], seen);
    for (int row = 0, in_row = tile_place_count(t) / t->rows; row < t->rows; row++) {
        const char *live = row_is_live(t, row);
        const bool *outside = ARENA_COPY(t->w->arena, t->written, flags);
        if (live)
            text_open(t->out, "if (__builtin_expect(%s, 1))",
                      changes_with_step(t, &t->skips) ? live : FORMAT(t->w, "(live >> %d) & 1", row));
        for (int number = row * in_row; number < (row + 1) * in_row; number++)
            update(t, tile_place_at(t, number));
        if (live) {
            text_close(t->out);
            memcpy(t->written, outside, flags);
        }
    }
}

static void declare_extremes(const tile *t)
{
    for (int c = 0; c < t->tests.count; c++) {
        const condition *test = &t->tests.items[c];
        if (test->low != -NO_LIMIT || t->w->shape->limits.count)
            text_line(t->out, "const int64_t least%d __attribute__((unused)) = %s;", test->form,
                      tile_extreme(t, test->form, false));
        if (test->high != NO_LIMIT || t->w->shape->limits.count)
            text_line(t->out, "const int64_t greatest%d __attribute__((unused)) = %s;", test->form,
                      tile_extreme(t, test->form, true));
    }
}

/* The steps of the current run at which all of the tile, or else some of it, meets each condition. */
static const char *passing_steps(const tile *t, const condition_list *list, bool all)
{
    const char *span = "hbl_first(steps)";
    for (int c = 0; c < list->count; c++) {
        condition test = list->items[c];
        const char *run =
            kernel_c_tabulates(t->plan, BUNDLE_SUM, test.form) ? FORMAT(t->w, " + sum->f%d", test.form) : "";
        int64_t stride = kernel_stride(t->plan, BUNDLE_SUM, test.form);
        if (test.low != -NO_LIMIT)
            span = kernel_c_clip(t->w, span, FORMAT(t->w, "%s%d%s", all ? "least" : "greatest", test.form, run), stride,
                                 &(condition){test.form, test.low, NO_LIMIT, 0});
        if (test.high != NO_LIMIT)
            span = kernel_c_clip(t->w, span, FORMAT(t->w, "%s%d%s", all ? "greatest" : "least", test.form, run), stride,
                                 &(condition){test.form, -NO_LIMIT, test.high, 0});
    }
    return span;
}

static bool sum_is_multiple(const tile *t, int64_t points)
{
    return kernel_inner_is_multiple(t->plan, BUNDLE_SUM, points);
}

/* Steps in one pass of the fast loop: all of a short run, so that neighbouring steps share their reads. */
static int group_steps(const tile *t)
{
    const kernel_shape *s = t->w->shape;
    const bundle *sum = &t->plan->bundles[BUNDLE_SUM];
    int64_t steps = kernel_run_steps(t->plan);
    int places = tile_place_count(t);
    if (s->body.body + 1 > 2 * s->operand_count || t->is_rare)
        return 1;
    if (kernel_joins_runs(t->plan))
        steps *= sum->block;
    else if (steps <= KERNEL_SHORT_RUN && sum_is_multiple(t, sum->chunk) && !changes_with_step(t, &t->tests))
        return (int)steps;
    return (int)min64(steps, places > 16 ? 2 : 4);
}

/* A tile's vectors mostly come from the second cache, faster than the hardware fetches ahead into the first. */
static void prefetch_vectors(const tile *t)
{
    const kernel_plan *k = t->plan;
    int per_line = (int)ceil_div(KERNEL_LINE, k->machine->vector.bytes);
    for (int operand = 1; operand < k->shape->operand_count && t->rows >= SPARE_LOADS; operand++)
        for (int column = 0; column < t->columns && kernel_packs(k, operand) == BUNDLE_COLUMN; column += per_line)
            text_line(t->out, "__builtin_prefetch(panel%d + k * %" PRId64 " + %" PRId64 ");", operand,
                      bundle_tile_points(&k->bundles[BUNDLE_COLUMN]),
                      STEPS_AHEAD * bundle_tile_points(&k->bundles[BUNDLE_COLUMN]) + (int64_t)column * k->lanes);
}

/* A sliding window reads its elements again in the next step. There are no registers to keep them in until then. */
static void end_step(const tile *t)
{
    text_line(t->out, "k += %d;", t->step_width * t->plan->unroll);
    text_line(t->out, "__asm__(\"\" ::: \"memory\");");
    text_close(t->out);
}

/* Ends the accumulators' chains if they are long enough, before so many more steps. */
static void write_flush(const tile *t, int64_t steps)
{
    text_open(t->out, "if (__builtin_expect(chain >= %d, 0))", t->chain);
    for (int number = 0; number < tile_place_count(t); number++) {
        const char *name = tile_accumulator(t, tile_place_at(t, number));
        text_line(t->out, "subtotals[%d] += %s, %s = %s_splat(0);", number, name, name, t->w->vector);
    }
    text_line(t->out, "chain = 0;");
    text_close(t->out);
    text_line(t->out, "chain += %" PRId64 ";", steps);
}

/* Whether chains end only between runs. */
static bool has_short_runs(const tile *t)
{
    return !kernel_joins_runs(t->plan) && kernel_run_steps(t->plan) <= t->chain;
}

static void write_steps(tile *t, const char *end, int steps)
{
    int width = t->step_width * t->plan->unroll;
    text_line(t->out, "#pragma GCC unroll 1");
    text_open(t->out, "while (k <= %s - %d)", end, steps * width);
    if (t->chain && !has_short_runs(t))
        write_flush(t, steps);
    kernel_c_prefetch(t->w, steps);
    for (int step = 0; step < steps; step++) {
        text_open(t->out, "/* step */");
        prefetch_vectors(t);
        write_fast_step(t);
        end_step(t);
    }
    text_close(t->out);
}

static void write_fast_loop(tile *t, const char *end)
{
    const bundle *sum = &t->plan->bundles[BUNDLE_SUM];
    int steps = group_steps(t), points = steps * t->step_width * t->plan->unroll;
    write_steps(t, end, steps);
    if (steps > 1 && (!sum_is_multiple(t, points) || sum->chunk % points || changes_with_step(t, &t->tests)))
        write_steps(t, end, 1);
}

static void write_checked_loop(tile *t, const char *end)
{
    text_line(t->out, "#pragma GCC unroll 1");
    text_open(t->out, "for (; k < %s; k += %d)", end, t->step_width * t->plan->unroll);
    if (t->chain && !has_short_runs(t))
        write_flush(t, 1);
    kernel_c_prefetch(t->w, 1);
    prefetch_vectors(t);
    write_checked_step(t);
    text_close(t->out);
}

/* A short run is written out. Few of its rows and steps can ever reach a border, and only those are tested. */
static void write_short_run(tile *t)
{
    int steps = (int)t->plan->bundles[BUNDLE_SUM].chunk;
    declare_live_rows(t);
    kernel_c_prefetch(t->w, steps);
    for (t->step = 0; t->step < steps; t->step++) {
        if (t->step && !sum_is_multiple(t, steps))
            text_line(t->out, "if (steps == %d) { continue; }", t->step);
        text_open(t->out, "/* step */");
        write_checked_step(t);
        end_step(t);
    }
    t->step = ANY_STEP;
}

/* Whether a row that fails a test has nothing to do. */
static bool skips_every_test(const tile *t)
{
    for (const condition *test = t->tests.items; test < t->tests.items + t->tests.count; test++) {
        bool skipped = false;
        for (const condition *skip = t->skips.items; skip < t->skips.items + t->skips.count; skip++)
            skipped = skipped || (skip->form == test->form && skip->low == test->low && skip->high == test->high);
        if (!skipped)
            return false;
    }
    return true;
}

static bool skips_as_one(const tile *t)
{
    for (int c = 0; c < t->tests.count; c++)
        if (!kernel_decides_tile(t->plan, &t->tests.items[c]))
            return false;
    return skips_every_test(t);
}

/* Checked steps lead up to the safe ones, and follow them. */
static void write_crossing_run(tile *t, bool limited)
{
    const char *last = limited ? "wanted.end" : "steps";
    int width = t->step_width * t->plan->unroll;
    declare_live_rows(t);
    if (limited)
        text_line(t->out, "k = wanted.begin / %d * %d;", width, width);
    text_open(t->out, "while (k < %s)", last);
    text_open(t->out, "if (k >= safe.begin)");
    write_fast_loop(t, "safe.end");
    text_close(t->out);
    text_line(t->out, "const int64_t end = k < safe.begin ? hbl_min(safe.begin, %s) : %s;", last, last);
    write_checked_loop(t, "end");
    text_close(t->out);
}

static void write_run(tile *t)
{
    const bundle *sum = &t->plan->bundles[BUNDLE_SUM];
    int width = t->step_width * t->plan->unroll;
    bool ragged = !sum_is_multiple(t, width) || sum->chunk % width;
    text_line(t->out, "const int64_t steps __attribute__((unused)) = %s;",
              sum_is_multiple(t, sum->chunk) ? FORMAT(t->w, "%" PRId64, sum->chunk) : "sum->count");
    text_line(t->out, "int64_t k __attribute__((unused)) = 0;");
    bool limited = t->w->shape->limits.count && t->w->shape->constraints.count;
    if (limited) {
        text_line(t->out, "const hbl_span wanted = %s;", passing_steps(t, &t->w->shape->constraints, false));
        text_line(t->out, "if (wanted.begin >= wanted.end) { continue; }");
    }
    skip_dead_run(t);
    if (t->chain && has_short_runs(t))
        write_flush(t, kernel_run_steps(t->plan));
    tile_declare_pointers(t);
    if (t->tests.count && kernel_unrolls_run(t->plan)) {
        write_short_run(t);
        return;
    }
    if (t->tests.count)
        text_line(t->out, "const hbl_span safe __attribute__((unused)) = %s;", passing_steps(t, &t->tests, true));
    if (t->tests.count && !ragged && skips_as_one(t)) {
        if (changes_with_step(t, &t->tests))
            text_line(t->out, "k = safe.begin;");
        write_fast_loop(t, changes_with_step(t, &t->tests) ? "safe.end" : "steps");
        return;
    }
    if (changes_with_step(t, &t->tests)) {
        write_crossing_run(t, limited);
        return;
    }
    if (t->tests.count)
        text_open(t->out, "if (__builtin_expect(safe.end != 0, 1))");
    write_fast_loop(t, "steps");
    if (t->tests.count && !ragged)
        text_line(t->out, "continue;");
    if (t->tests.count)
        text_close(t->out);
    if (t->tests.count || ragged) {
        declare_live_rows(t);
        write_checked_loop(t, "steps");
    }
}

static void write_sum(tile *t)
{
    const kernel_plan *k = t->plan;
    text advance = {.arena = t->w->arena};
    for (int operand = 1; operand < k->shape->operand_count; operand++) {
        bundle_kind side = kernel_packs(k, operand);
        if (side != BUNDLE_COUNT)
            text_add(&advance, ", panel%d += %" PRId64, operand,
                     k->bundles[BUNDLE_SUM].chunk * bundle_tile_points(&k->bundles[side]));
    }
    if (kernel_joins_runs(k)) {
        text_line(t->out, "const int64_t steps = runs * %" PRId64 ";", k->bundles[BUNDLE_SUM].chunk);
        text_line(t->out, "int64_t k = 0;");
        write_fast_loop(t, "steps");
        return;
    }
    declare_extremes(t);
    text_open(t->out, "for (int64_t r = 0; r < %s; r++, sum++%s)", k->bundles[BUNDLE_SUM].block == 1 ? "1" : "runs",
              text_string(&advance));
    write_run(t);
    text_close(t->out);
}

static void sort_conditions(tile *t)
{
    const kernel_shape *s = t->w->shape;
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
            else if (o->absorbs && t->masks_padding)
                condition_list_add(a, &t->masks, o->guards.items[g]);
        }
    }
}

/* A kernel without a sum may overwrite an operand, which it reads before it stores. */
static const char *apart(const kernel_writer *w)
{
    return w->shape->sum_loops ? "restrict " : "";
}

const char *kernel_c_tile_operands(const kernel_writer *w, bool declare, bool in_place)
{
    text list = {.arena = w->arena};
    bool *listed = ARENA_NEW(w->arena, bool, w->shape->nest->reference_count);
    for (int operand = 1; operand < w->shape->operand_count; operand++) {
        const kernel_operand *o = &w->shape->operands[operand];
        bundle_kind side = in_place ? BUNDLE_COUNT : kernel_packs(w->plan, operand);
        if (side != BUNDLE_COUNT && declare)
            text_add(&list, "const %s *restrict panel%d, ", w->scalar, operand);
        else if (side != BUNDLE_COUNT)
            text_add(&list, "panel%d + %s_tile * %" PRId64 "%s, ", operand, bundle_names[side],
                     kernel_panel_stride(w->plan, side),
                     kernel_runs_pieces(w->plan, side) ? FORMAT(w, " + %s_point", bundle_names[side]) : "");
        else if (!listed[o->buffer] && declare)
            text_add(&list, "const %s *%sx%d, ", kernel_c_type(o->type), apart(w), o->buffer);
        else if (!listed[o->buffer])
            text_add(&list, "x%d, ", o->buffer);
        listed[o->buffer] |= side == BUNDLE_COUNT;
    }
    return text_string(&list);
}

static void declare_sizes(const tile *t)
{
    kernel_c_declare_strides(t->w, "batch");
    if (t->is_masked)
        text_line(t->out, "const hbl_span last_lanes __attribute__((unused)) = hbl_first(column->count - %d);",
                  t->column_points - t->column_width);
}

/* It runs right after the tile's last block of the sum, while the tile is in the first cache. */
static void write_epilogue(tile *t, const char *suffix, const char *tables)
{
    const kernel_writer *w = t->w;
    text_open(t->out, "HBL_APART void %s_%s_epilogue(%s *out, %svoid *const *arrays)", w->name, suffix, w->scalar,
              tables);
    declare_sizes(t);
    text_line(t->out, "const int fresh = 1;");
    for (int r = 0; r < w->shape->nest->reference_count; r++)
        text_line(t->out, "const %s *const x%d __attribute__((unused)) = arrays[%d];", w->scalar, r, r);
    tile_store(t, STAGE_EPILOGUE);
    text_close(t->out);
    text_add(t->out, "\n");
}

static bool is_rare_edge(const kernel_plan *k, bundle_kind side, int points)
{
    const bundle *b = &k->bundles[side];
    if (points == bundle_tile_points(b))
        return false;
    const bool only_in_short_boxes = kernel_runs_pieces(k, side) || points != bundle_edge_points(b);
    return only_in_short_boxes || (b->entries > 1 ? bundle_tile_count(b) : b->inner / b->chunk) >= RARE;
}

/* A tile with no element to store has no work, unless it must clear them. */
static void skip_unstored_tile(tile *t)
{
    text_open(t->out, "if (!(%s))", tile_is_stored(t, false));
    if (t->w->shape->clears) {
        text_open(t->out, "if (fresh)");
        tile_store(t, STAGE_CLEAR);
        text_close(t->out);
    }
    tile_return(t);
    text_close(t->out);
}

/* Leaves the function, with nothing stored, if an accumulator holds a NaN. Their sum then does. */
static void write_probe(const tile *t)
{
    const int count = tile_place_count(t);
    const char **sums = ARENA_NEW(t->w->arena, const char *, count);
    for (int number = 0; number < count; number++)
        sums[number] = tile_accumulator(t, tile_place_at(t, number));
    for (int apart = 1; apart < count; apart *= 2)
        for (int number = 0; number + apart < count; number += 2 * apart)
            sums[number] = FORMAT(t->w, "(%s + %s)", sums[number], sums[number + apart]);
    text_line(t->out, "if (__builtin_expect(%s(%s), 0)) { return 0; }", kernel_c_has_nan(t->w), sums[0]);
}

static void write_tile(tile *t, const char *suffix, const char *tables)
{
    const kernel_writer *w = t->w;
    const bundle *sum = &t->plan->bundles[BUNDLE_SUM];
    bool long_sum = sum->block * sum->chunk > INLINED_STEPS;
    text_open(t->out, "%s %s %s_%s(%s *%sout, %s%sint64_t runs, int fresh%s)", long_sum ? "HBL_APART" : "HBL_INLINE",
              t->ignores_nan || t->probes ? "int" : "void", w->name, suffix, kernel_c_type(w->target), apart(w),
              kernel_c_tile_operands(w, true, false), tables,
              t->plan->looks_ahead ? ", const uint64_t *queue, uint64_t cursor, uint64_t pace" : "");
    declare_sizes(t);
    if (w->shape->stored.count)
        skip_unstored_tile(t);
    if (t->ignores_nan)
        text_line(t->out, "hbl_forget_invalid();");
    for (int number = 0; number < tile_place_count(t); number++)
        text_line(t->out, "%s %s = %s_splat(%s);", w->vector, tile_accumulator(t, tile_place_at(t, number)), w->vector,
                  kernel_c_number(w, reduction_identity(w->shape->nest->reduce)));
    if (long_sum)
        tile_prefetch_output(t);
    if (t->chain) {
        text_line(t->out, "volatile %s subtotals[%d]; /* they must not compete for registers */", w->vector,
                  tile_place_count(t));
        for (int number = 0; number < tile_place_count(t); number++)
            text_line(t->out, "subtotals[%d] = %s_splat(0);", number, w->vector);
        text_line(t->out, "int64_t chain = 0;");
    }

    write_sum(t);
    for (int number = 0; t->chain && number < tile_place_count(t); number++)
        text_line(t->out, "%s += subtotals[%d];", tile_accumulator(t, tile_place_at(t, number)), number);

    if (t->probes)
        write_probe(t);
    if (t->ignores_nan)
        text_line(t->out, "if (hbl_met_invalid()) { return 0; }");
    tile_store(t, STAGE_STORE);
    tile_return(t);
    text_close(t->out);
    text_add(t->out, "\n");
}

static tile start_tile(const kernel_writer *w, int rows, int columns, bool masks_padding)
{
    const kernel_plan *k = w->plan;
    tile t = {.w = w, .plan = k, .out = w->out, .rows = rows, .column_points = columns, .step = ANY_STEP};
    t.column_width = k->vector == BUNDLE_COLUMN ? k->lanes : 1;
    t.step_width = k->lanes / t.column_width;
    t.columns = (int)ceil_div(columns, t.column_width);
    t.is_rare = is_rare_edge(k, BUNDLE_ROW, rows) || is_rare_edge(k, BUNDLE_COLUMN, columns);
    t.masks_padding = masks_padding;
    sort_conditions(&t);

    /* A block that is only a little longer than a chain is not worth cutting. */
    const int chain = w->shape->type == DTYPE_F32 ? kernel_chain(k) : 0;
    t.chain = 2 * k->bundles[BUNDLE_SUM].block * kernel_run_steps(k) > 3 * (int64_t)chain ? chain : 0;
    return t;
}

static const char *table_parameters(const kernel_writer *w)
{
    text tables = {.arena = w->arena};
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
        text_add(&tables, "const %s_%s *restrict %s, ", w->name, bundle_names[b], bundle_names[b]);
    return text_string(&tables);
}

/* Opens a loop over the rows, or the vectors, of a tile, in which `own_row` or `own_column` is the entry of one. */
static void open_places(const kernel_writer *w, bundle_kind side, int width)
{
    const char *name = bundle_names[side];
    text_open(w->out, "for (int64_t point = 0; point < %ss; point += %d)", name, width);
    kernel_c_declare_piece(w, side, name, "point", FORMAT(w, "%d", width));
}

/* It runs one accumulator at a time, which is slow but takes little time to compile. That tile reads all operands in
 * place, and assumes nothing about where it lies, like one of those that run on past the end of a loop. */
void kernel_c_masking_tile(const kernel_writer *w)
{
    const int width = w->plan->vector == BUNDLE_COLUMN ? w->plan->lanes : 1;
    kernel_plan small = *w->plan;
    small.looks_ahead = false;
    for (bundle_kind side = BUNDLE_ROW; side <= BUNDLE_COLUMN; side++) {
        small.bundles[side].packed = false;
        bundle_set_tile(&small.bundles[side], 2, side == BUNDLE_ROW ? 1 : width, true);
    }
    kernel_writer own = *w;
    own.plan = &small;
    tile t = start_tile(&own, 1, width, true);
    t.is_rare = true;
    write_tile(&t, "masking_place", table_parameters(w));

    text_open(w->out, "HBL_APART void %s_masking(%s *out, %s%sint64_t runs, int fresh, int rows, int columns)", w->name,
              kernel_c_type(w->target), kernel_c_tile_operands(w, true, true), table_parameters(w));
    kernel_c_declare_strides(w, "batch");
    open_places(w, BUNDLE_ROW, 1);
    open_places(w, BUNDLE_COLUMN, width);
    text_line(w->out, "%s_masking_place(out, %sbatch, &own_row, &own_column, sum, runs, fresh);", w->name,
              kernel_c_tile_operands(w, false, true));
    for (int level = 0; level < 3; level++)
        text_close(w->out);
    text_add(w->out, "\n");
}

void kernel_c_tile(const kernel_writer *w, const char *suffix, int rows, tile_size columns)
{
    tile t = start_tile(w, rows, columns.points, false);
    t.is_masked = columns.is_masked;
    t.is_rare |= columns.is_masked;
    const char *tables = table_parameters(w);
    t.probes = kernel_multiplies_padding(w->plan);
    t.ignores_nan = kernel_ignores_nan(w->plan);
    if (t.ignores_nan)
        kernel_c_extreme_ignoring_nan(w, reduction_operation(w->shape->nest->reduce));
    write_tile(&t, suffix, tables);
    if (t.ignores_nan) {
        t.ignores_nan = false;
        t.is_rare = true;
        write_tile(&t, FORMAT(w, "%s_careful", suffix), tables);
    }
    if (w->shape->nest->epilogue)
        write_epilogue(&t, suffix, tables);
}
