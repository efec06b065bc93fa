/* A register tile's sum is a list of runs, each a loop of steps. Steps at which the whole tile is inside every array
 * and constraint take a loop without tests; the others take a checked one, which skips rows and masks lanes. */
#include "codegen/lower/tile.h"

#include <string.h>

enum { STEPS_AHEAD = 8 };

/* What the loops of the sum keep, beside the tile's own. */
typedef struct {
    tile *t;
    form_value subtotals, chain;  /* of a long f32 sum: an array, and the steps since it last took the accumulators */
    form_value *least, *greatest; /* that the tile adds to each tested form */
    form_value live;              /* a bit for each row that has work all through the run */
} summing;

static void update(tile *t, int number)
{
    const kernel_shape *s = t->shape;
    const place at = tile_place_at(t, number);
    const product summand = tile_product(t, &s->factors, at);
    form_value accumulator = t->accumulators[number], mask = NULL;
    if (t->stage == STAGE_CHECKED) {
        mask = t->plan->vector == BUNDLE_SUM ? tile_lanes_in_range(t, at) : NULL;
        for (int m = 0; m < t->masks.count; m++)
            mask = tile_clipped(t, mask, &t->masks.items[m], at);
    }

    if (kernel_skips_zeros(t->plan)) { /* the weights come last, since that factor may stay in memory */
        form_add_product(accumulator, summand.last, summand.others);
    } else if (s->pairs.unpaired) {
        form_add_pair_products(accumulator, summand.others, form_keep(mask, summand.last));
    } else if (s->sum_loops && summand.last && !mask) {
        form_add_product(accumulator, summand.others, summand.last);
    } else if (t->ignores_nan && !mask) {
        form_extreme_into(reduction_operation(s->nest->reduce), accumulator, summand.whole);
    } else {
        form_value next = s->sum_loops ? form_reduce(s->nest->reduce, accumulator, summand.whole) : summand.whole;
        SET(accumulator, form_select(mask, next, accumulator));
    }
}

static void fast_step(tile *t)
{
    tile_begin_stage(t, STAGE_FAST);
    for (int number = 0; number < tile_place_count(t); number++)
        update(t, number);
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

/* Whether a row has work at a step of a run that is not skipped. */
static form_value row_is_live(const tile *t, int row)
{
    form_value all = NULL;
    for (int s = 0; s < t->skips.count; s++) {
        condition skip = t->skips.items[s];
        if (decides_run(t, &skip) || !tile_may_fail(t, &skip, (place){row, 0, 0}))
            continue;
        form_value holds = tile_holds(t, &skip, (place){row, 0, 0});
        all = all ? BINARY(FORM_BIT_AND, all, holds) : holds;
    }
    return all ? all : form_truth(t->f, true);
}

static void skip_dead_run(const tile *t)
{
    for (const condition *skip = t->skips.items; skip < t->skips.items + t->skips.count; skip++)
        if (decides_run(t, skip))
            form_continue_if(form_not(tile_holds(t, skip, (place){0, 0, 0})));
}

/* Without any live row, it goes on to the next run. */
static void find_live_rows(summing *s)
{
    const tile *t = s->t;
    if (!t->skips.count || changes_with_step(t, &t->skips))
        return;
    s->live = form_variable(t->f, "live", form_index(t->f, 0));
    for (int row = 0; row < t->rows; row++)
        SET(s->live, BINARY(FORM_BIT_OR, s->live, BINARY(FORM_SHIFT_LEFT, row_is_live(t, row), row)));
    form_continue_if(EQ(s->live, 0));
}

/* Evaluates, outside the rows' branches, the parts of an operation that the rows share. */
static void evaluate_shared(tile *t, int o, bool *seen)
{
    const operation *op = &t->shape->body.operations[o];
    if (seen[o] || op->kind == EXPR_NUMBER)
        return;
    seen[o] = true;
    for (int number = 0; number < tile_place_count(t) / t->rows && !tile_varies(t, o, BUNDLE_ROW); number++)
        tile_evaluate(t, o, tile_place_at(t, number));
    for (int k = 0; k < expr_operand_count(op->kind); k++)
        evaluate_shared(t, op->operand[k], seen);
}

static void checked_step(const summing *s)
{
    tile *t = s->t;
    const kernel_shape *shape = t->shape;
    tile_begin_stage(t, STAGE_CHECKED);
    bool *seen = ARENA_NEW(t->w->arena, bool, shape->body.count);
    for (int f = 0; f < shape->factors.count && t->skips.count; f++)
        evaluate_shared(t, shape->factors.operations[f], seen);

    const size_t held_count = (size_t)shape->body.count * (size_t)tile_place_count(t);
    held_value *outside = ARENA_NEW(t->w->arena, held_value, held_count);
    for (int row = 0, in_row = tile_place_count(t) / t->rows; row < t->rows; row++) {
        form_value live = row_is_live(t, row);
        const bool branches = !form_is(live, true);
        if (branches) {
            if (s->live)
                live = NE(BINARY(FORM_BIT_AND, BINARY(FORM_SHIFT_RIGHT, s->live, row), 1), 0);
            form_if(form_expect(live, true));
            memcpy(outside, t->held, held_count * sizeof *outside);
        }
        for (int number = row * in_row; number < (row + 1) * in_row; number++)
            update(t, number);
        if (branches) {
            form_end(t->f);
            memcpy(t->held, outside, held_count * sizeof *outside);
        }
    }
}

static void declare_extremes(summing *s)
{
    const tile *t = s->t;
    s->least = ARENA_NEW(t->w->arena, form_value, t->shape->form_count);
    s->greatest = ARENA_NEW(t->w->arena, form_value, t->shape->form_count);
    for (const condition *test = t->tests.items; test < t->tests.items + t->tests.count; test++) {
        s->least[test->form] = form_let(t->f, "least", tile_extreme(t, test->form, false));
        s->greatest[test->form] = form_let(t->f, "greatest", tile_extreme(t, test->form, true));
    }
}

/* The steps of the current run at which all of the tile, or else some of it, meets each condition. */
static form_value passing_steps(const summing *s, const condition_list *list, bool all)
{
    const tile *t = s->t;
    form_value span = SPAN(0, t->steps);
    for (const condition *test = list->items; test < list->items + list->count; test++) {
        const int form = test->form;
        const int64_t stride = kernel_stride(t->plan, BUNDLE_SUM, form);
        form_value run = entry_form(AT(t->w->tables[BUNDLE_SUM], 0), form);
        if (test->low != -NO_LIMIT)
            span = lower_clip(span, ADD((all ? s->least : s->greatest)[form], run), stride,
                              &(condition){form, test->low, NO_LIMIT, 0});
        if (test->high != NO_LIMIT)
            span = lower_clip(span, ADD((all ? s->greatest : s->least)[form], run), stride,
                              &(condition){form, -NO_LIMIT, test->high, 0});
    }
    return span;
}

static int64_t step_points(const tile *t)
{
    return (int64_t)t->step_width * t->plan->unroll;
}

static bool sum_is_multiple(const tile *t, int64_t points)
{
    return kernel_inner_is_multiple(t->plan, BUNDLE_SUM, points);
}

/* Steps in one pass of the fast loop: all of a short run, so that neighbouring steps share their reads. */
static int group_steps(const tile *t)
{
    const kernel_shape *s = t->shape;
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
    const int per_line = (int)ceil_div(KERNEL_LINE, k->machine->vector.bytes);
    const int64_t width = bundle_tile_points(&k->bundles[BUNDLE_COLUMN]);
    const int64_t line_points = (int64_t)per_line * k->lanes;
    for (int operand = 1; operand < k->shape->operand_count && t->rows >= KERNEL_SPARE_LOADS; operand++)
        for (int column = 0; column < t->columns; column += per_line) {
            if (kernel_packs(k, operand) == BUNDLE_COLUMN)
                form_prefetch(PREFETCH_TO_READ, ADD(ADD(t->w->panels[operand], MUL(t->k, width)),
                                                    STEPS_AHEAD * width + (int64_t)column * k->lanes));
            else if (kernel_fetches_next_tile(k, operand))
                form_prefetch(PREFETCH_TO_READ,
                              ADD(tile_address(t, operand, (place){0, column, 0}), round_up(width, line_points)));
        }
}

/* A sliding window reads its elements again in the next step. There are no registers to keep them in until then. */
static void end_step(const tile *t)
{
    tile_advance(t, step_points(t));
    form_forget_memory(t->f);
}

/* Ends the accumulators' chains if they are long enough, before so many more steps. */
static void flush(const summing *s, int64_t steps)
{
    const tile *t = s->t;
    form_if(form_expect(GE(s->chain, t->chain), false));
    for (int number = 0; number < tile_place_count(t); number++) {
        INCREASE(AT(s->subtotals, number), t->accumulators[number]);
        SET(t->accumulators[number], 0);
    }
    SET(s->chain, 0);
    form_end(t->f);
    INCREASE(s->chain, steps);
}

/* Whether chains end only between runs. */
static bool has_short_runs(const tile *t)
{
    return !kernel_joins_runs(t->plan) && kernel_run_steps(t->plan) <= t->chain;
}

/* Before so many steps of a loop. */
static void start_steps(const summing *s, int steps)
{
    if (s->t->chain && !has_short_runs(s->t))
        flush(s, steps);
    lower_prefetches(s->t->w, steps);
}

static void fast_groups(const summing *s, form_value end, int steps)
{
    tile *t = s->t;
    form_while(LOOP_ROLLED, LE(t->k, SUB(end, steps * step_points(t))));
    start_steps(s, steps);
    for (int step = 0; step < steps; step++) {
        prefetch_vectors(t);
        fast_step(t);
        end_step(t);
    }
    form_end(t->f);
}

static void fast_loop(const summing *s, form_value end)
{
    const tile *t = s->t;
    const int steps = group_steps(t);
    const int64_t points = steps * step_points(t);
    fast_groups(s, end, steps);
    if (steps > 1 &&
        (!sum_is_multiple(t, points) || t->plan->bundles[BUNDLE_SUM].chunk % points || changes_with_step(t, &t->tests)))
        fast_groups(s, end, 1);
}

static void checked_loop(const summing *s, form_value end)
{
    const tile *t = s->t;
    form_while(LOOP_ROLLED, LT(t->k, end));
    start_steps(s, 1);
    prefetch_vectors(t);
    checked_step(s);
    tile_advance(t, step_points(t));
    form_end(t->f);
}

/* A short run is written out. Few of its rows and steps can ever reach a border, and only those are tested. */
static void short_run(summing *s)
{
    tile *t = s->t;
    const int steps = (int)t->plan->bundles[BUNDLE_SUM].chunk;
    find_live_rows(s);
    lower_prefetches(t->w, steps);
    for (t->step = 0; t->step < steps; t->step++) {
        if (t->step && !sum_is_multiple(t, steps))
            form_continue_if(EQ(t->steps, t->step));
        checked_step(s);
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

/* Checked steps lead up to the safe ones, and follow them. `wanted` is NULL if all the run's steps are. */
static void crossing_run(summing *s, form_value safe, form_value wanted)
{
    const tile *t = s->t;
    form_value last = wanted ? form_span_end(wanted) : t->steps, first_safe = form_span_begin(safe);
    find_live_rows(s);
    if (wanted)
        SET(t->k, MUL(DIV(form_span_begin(wanted), step_points(t)), step_points(t)));

    form_while(LOOP_SERIAL, LT(t->k, last));
    form_if(GE(t->k, first_safe));
    fast_loop(s, form_span_end(safe));
    form_end(t->f);
    checked_loop(s, form_let(t->f, "end", CHOOSE(LT(t->k, first_safe), MIN_OF(first_safe, last), last)));
    form_end(t->f);
}

static void tested_run(summing *s, form_value wanted, bool is_ragged)
{
    const tile *t = s->t;
    const bool crosses = changes_with_step(t, &t->tests);
    form_value safe = form_let(t->f, "safe", passing_steps(s, &t->tests, true));
    if (!is_ragged && skips_as_one(t)) {
        if (crosses)
            SET(t->k, form_span_begin(safe));
        fast_loop(s, crosses ? form_span_end(safe) : t->steps);
    } else if (crosses) {
        crossing_run(s, safe, wanted);
    } else {
        form_if(form_expect(NE(form_span_end(safe), 0), true));
        fast_loop(s, t->steps);
        if (!is_ragged)
            form_continue(t->f);
        form_end(t->f);
        find_live_rows(s);
        checked_loop(s, t->steps);
    }
}

/* Both ends of every row of a stencil are at a border, but few rows lie along one. So the rows inside get a step of
 * their own, which tests only lanes, and only those of the vectors at the tile's ends. */
static void guarded_map(summing *s)
{
    tile *t = s->t;
    condition_list of_rows = {0};
    for (const condition *test = t->tests.items; test < t->tests.items + t->tests.count; test++)
        if (kernel_decides_rows(t->plan, test))
            condition_list_add(t->w->arena, &of_rows, *test);

    if (of_rows.count) {
        form_if(form_expect(NE(form_span_end(passing_steps(s, &of_rows, true)), 0), true));
        t->has_inner_rows = true;
        checked_step(s);
        t->has_inner_rows = false;
        form_continue(t->f);
        form_end(t->f);
    }
    checked_step(s);
}

static void run(summing *s)
{
    tile *t = s->t;
    const int64_t chunk = t->plan->bundles[BUNDLE_SUM].chunk;
    t->steps = sum_is_multiple(t, chunk) ? form_index(t->f, chunk)
                                         : form_let(t->f, "steps", entry_count(AT(t->w->tables[BUNDLE_SUM], 0)));
    t->k = form_variable(t->f, "k", form_index(t->f, 0));

    form_value wanted = NULL;
    if (t->shape->limits.count && t->shape->constraints.count) {
        wanted = form_let(t->f, "wanted", passing_steps(s, &t->shape->constraints, false));
        form_continue_if(GE(form_span_begin(wanted), form_span_end(wanted)));
    }
    skip_dead_run(t);
    if (t->chain && has_short_runs(t))
        flush(s, kernel_run_steps(t->plan));
    tile_declare_pointers(t);

    const bool is_ragged = !sum_is_multiple(t, step_points(t)) || chunk % step_points(t);
    if (t->tests.count && !t->shape->sum_loops && !t->shape->constraints.count) {
        guarded_map(s);
    } else if (t->tests.count && kernel_unrolls_run(t->plan)) {
        short_run(s);
    } else if (t->tests.count) {
        tested_run(s, wanted, is_ragged);
    } else {
        fast_loop(s, t->steps);
        if (is_ragged)
            checked_loop(s, t->steps);
    }
}

/*   for (; marks != 0; marks = marks & (marks - 1)) {
 *       const int64_t k = __builtin_ctzll(marks); */
static void marked_steps(tile *t)
{
    const int64_t chunk = t->plan->bundles[BUNDLE_SUM].chunk;
    form_value *panel = &t->w->panels[t->shape->zeros];
    form_value words = form_convert(form_read_only_pointer(FORM_TYPE(UNSIGNED)), *panel);
    form_value marks = form_variable(t->f, "marks", AT(words, MARKS_WORD));
    const form_type run = form_read_only_pointer(t->w->scalar);
    *panel = form_let(t->f, "run", form_convert(run, AT(words, RUN_WORD)));

    form_value next = form_let(t->f, "next", form_convert(run, AT(words, MARKED_ROW_WORDS + RUN_WORD)));
    for (int64_t k = 0; k < chunk; k += KERNEL_LINE / dtype_bytes(t->shape->type))
        form_prefetch(PREFETCH_TO_READ, ADD(next, k));
    lower_prefetches(t->w, (int)chunk);
    tile_declare_pointers(t);

    form_loop *steps = form_while(LOOP_ROLLED, NE(marks, 0));
    ADVANCE_TO(steps, marks, BINARY(FORM_BIT_AND, marks, SUB(marks, 1)));
    t->k = form_let(t->f, "k", form_lowest_bit(marks));
    fast_step(t);
    form_end(t->f);
}

static void runs(summing *s)
{
    tile *t = s->t;
    const kernel_plan *k = t->plan;
    const bundle *sum = &k->bundles[BUNDLE_SUM];
    if (kernel_skips_zeros(k)) {
        marked_steps(t);
        return;
    }
    if (kernel_joins_runs(k)) {
        t->steps = form_let(t->f, "steps", MUL(t->runs, sum->chunk));
        t->k = form_variable(t->f, "k", form_index(t->f, 0));
        tile_declare_pointers(t);
        fast_loop(s, t->steps);
        return;
    }

    declare_extremes(s);
    FOR(t->f, "r", 0, sum->block == 1 ? form_index(t->f, 1) : t->runs, 1);
    form_loop *loop = form_last_loop(t->f);
    ADVANCE(loop, t->w->tables[BUNDLE_SUM], 1);
    for (int operand = 1; operand < k->shape->operand_count; operand++) {
        const bundle_kind side = kernel_packs(k, operand);
        if (side != BUNDLE_COUNT)
            ADVANCE(loop, t->w->panels[operand],
                    MUL(lower_chunk(t->w, BUNDLE_SUM), bundle_tile_points(&k->bundles[side])));
    }
    run(s);
    form_end(t->f);
}

void tile_sum(tile *t)
{
    summing s = {.t = t};
    const int places = tile_place_count(t);
    if (t->chain) {
        form_type subtotals = form_array(t->w->vector, places);
        subtotals.in_memory = true;
        s.subtotals = form_uninitialized(t->f, "subtotals", subtotals);
        for (int number = 0; number < places; number++)
            SET(AT(s.subtotals, number), 0);
        s.chain = form_variable(t->f, "chain", form_index(t->f, 0));
    }

    runs(&s);
    for (int number = 0; t->chain && number < places; number++)
        INCREASE(t->accumulators[number], AT(s.subtotals, number));
}
