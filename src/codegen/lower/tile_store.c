/* From a register tile's accumulators to the output. */
#include "codegen/lower/tile.h"

static form_value reduced(const tile *t, form_value x, form_value y)
{
    return form_reduce(t->shape->nest->reduce, x, y);
}

/* Halves the lanes of two vectors at once: in the result, those with this bit clear are the first's. */
static form_value fold_pair(const tile *t, form_value first, form_value second, int bit)
{
    const int lanes = t->plan->lanes;
    int *own = ARENA_NEW(t->w->arena, int, lanes), *partners = ARENA_NEW(t->w->arena, int, lanes);
    for (int lane = 0; lane < lanes; lane++) {
        own[lane] = lane & bit ? lanes + lane : lane;
        partners[lane] = own[lane] ^ bit;
    }
    return reduced(t, form_shuffle(first, second, own), form_shuffle(first, second, partners));
}

/* Vectors along the sum are folded together, as many as there are lanes, so that lane n of the first holds the nth's
 * total. That takes three operations for each, where one alone takes two for each halving. */
static void fold_lanes(tile *t)
{
    const int unroll = t->plan->unroll, lanes = t->plan->lanes, count = t->rows * t->columns;
    form_value *sums = ARENA_NEW(t->w->arena, form_value, count);
    for (int number = 0; number < tile_place_count(t); number++)
        if (number % unroll)
            SET(sums[number / unroll], reduced(t, sums[number / unroll], t->accumulators[number]));
        else
            sums[number / unroll] = t->accumulators[number];

    for (int bit = 1; bit < lanes; bit *= 2)
        for (int n = 0; n < count; n += 2 * bit)
            SET(sums[n], fold_pair(t, sums[n], sums[n + bit < count ? n + bit : n], bit));

    t->totals = form_uninitialized(t->f, "totals", form_array(t->w->vector, (int)ceil_div(count, lanes)));
    for (int n = 0; n < count; n += lanes)
        SET(AT(t->totals, n / lanes), sums[n]);
    if (count > 2) /* loads take lanes out faster than shuffles do */
        form_forget(t->totals);
}

/* i (x + iy) = -y + ix. */
static void fold_rows(const tile *t)
{
    const int lanes = t->plan->lanes;
    int *partners = ARENA_NEW(t->w->arena, int, lanes), *alternate = ARENA_NEW(t->w->arena, int, lanes);
    for (int lane = 0; lane < lanes; lane++) {
        partners[lane] = lane ^ 1;
        alternate[lane] = lane + lane % 2 * lanes;
    }
    form_value signs =
        form_let(t->f, "signs",
                 form_shuffle(form_constant(t->f, t->w->vector, -1), form_constant(t->f, t->w->vector, 1), alternate));

    for (int row = 0; row < t->rows; row += 2)
        for (int column = 0; column < t->columns; column++) {
            form_value other = t->accumulators[tile_place_number(t, (place){row + 1, column, 0})];
            form_add_product(t->accumulators[tile_place_number(t, (place){row, column, 0})],
                             form_shuffle(other, other, partners), signs);
        }
}

static bool is_folded(const tile *t, int row)
{
    return t->plan->folds_rows && row % 2;
}

form_value tile_sum_at(tile *t, place at)
{
    const kernel_shape *s = t->shape;
    form_value result = t->accumulators[tile_place_number(t, at)];
    if (t->plan->vector == BUNDLE_SUM) {
        const int total = at.row * t->columns + at.column;
        result = form_splat(t->w->vector, AT(AT(t->totals, total / t->plan->lanes), total % t->plan->lanes));
    }
    if (s->negated)
        result = form_operation(EXPR_NEGATE, result, NULL);
    if (s->scales.count)
        result = MUL(result, tile_product(t, &s->scales, at).whole);

    /* In a private copy, -0 marks the elements that are not written. */
    return kernel_widens_sum(t->plan) && !s->covers ? ADD(result, 0) : result;
}

static form_value result_at(tile *t, place at)
{
    if (t->stage == STAGE_EPILOGUE)
        return tile_evaluate(t, t->shape->body.epilogue, at);
    return t->stage == STAGE_CLEAR ? lower_identity(t->w) : tile_sum_at(t, at);
}

/* The output at this address, and from there along a bundle. */
static form_destination output_at(const tile *t, form_value address, bundle_kind along)
{
    return (form_destination){address, lower_stride(t->w, along, t->shape->operands[0].offset.form), t->fresh,
                              t->shape->nest->reduce};
}

static void store_place(tile *t, place at)
{
    const condition_list *guards = &t->shape->operands[0].guards;
    const bool is_along_sum = t->plan->vector == BUNDLE_SUM;
    form_value result = result_at(t, at);
    const form_destination to = output_at(t, tile_address(t, 0, at), t->plan->vector);
    if (is_along_sum && !guards->count) {
        form_put(to, NULL, AT(result, 0));
        return;
    }

    form_value mask = is_along_sum ? SPAN(0, form_index(t->f, 1)) : tile_lanes_in_range(t, at);
    for (int g = 0; g < guards->count; g++)
        mask = tile_clipped(t, mask, &guards->items[g], at);
    form_put(to, mask, result);
}

/* Stores the rows from this place on, as many as a vector has lanes. */
static void store_transposed(tile *t, place at)
{
    const int rows = (int)min64(t->rows - at.row, t->plan->lanes);
    form_list results = {0};
    for (int row = 0; row < rows; row++)
        PUSH(&results, result_at(t, (place){at.row + row, at.column, 0}));

    const form_type type = form_array(t->w->vector, t->plan->lanes);
    form_value square = form_variable(t->f, "square", form_aggregate(t->f, type, results));
    form_value address = ADD(t->w->out, tile_value_at(t, t->shape->operands[0].offset, at));
    form_put_square(output_at(t, address, BUNDLE_COLUMN), square, tile_lane_count(t, at), rows);
}

static bool is_whole_vector(const tile *t, place at)
{
    const kernel_operand *output = &t->shape->operands[0];
    return kernel_stores_vectors(t->plan) && !output->guards.count && t->w->target == t->shape->type &&
           !tile_lanes_in_range(t, at);
}

/* Only whole lines gain from bypassing the caches. */
static void stream_row(const tile *t, const form_value *addresses, const form_value *results)
{
    form_if(EQ(REM(form_convert(FORM_TYPE(UNSIGNED), addresses[0]), KERNEL_LINE), 0));
    for (int column = 0; column < t->columns; column++)
        form_stream(addresses[column], results[column]);
    form_else(t->f, NULL);
    for (int column = 0; column < t->columns; column++)
        form_store(addresses[column], results[column]);
    form_end(t->f);
}

/* Lists the two vectors in which the results at this place and at the one below it alternate. */
static void list_interleaved(tile *t, place at, form_list *results, form_list *addresses)
{
    const int lanes = t->plan->lanes;
    form_value even = form_let(t->f, "even", result_at(t, at));
    form_value odd = form_let(t->f, "odd", result_at(t, (place){at.row + 1, at.column, 0}));
    for (int first = 0; first < 2 * lanes; first += lanes) {
        int *picks = ARENA_NEW(t->w->arena, int, lanes);
        for (int lane = 0; lane < lanes; lane++)
            picks[lane] = (first + lane) / 2 + lane % 2 * lanes;
        PUSH(results, form_variable(t->f, "result", form_shuffle(even, odd, picks)));
        PUSH(addresses, ADD(tile_address(t, 0, at), first));
    }
}

/* The usual case is spelt out, which compiles faster than a form_put for each. */
static void store_whole_vectors(tile *t)
{
    form_list results = {0}, addresses = {0};
    for (int number = 0; number < tile_place_count(t); number++) {
        const place at = tile_place_at(t, number);
        if (!is_whole_vector(t, at) || is_folded(t, at.row))
            continue;
        if (t->finishes && !kernel_interleaves(t->plan)) { /* at once, since few registers are free */
            form_store(tile_address(t, 0, at), result_at(t, at));
        } else if (!kernel_interleaves(t->plan)) {
            PUSH(&results, form_variable(t->f, "result", result_at(t, at)));
            PUSH(&addresses, tile_address(t, 0, at));
        } else if (at.row % 2 == 0) {
            list_interleaved(t, at, &results, &addresses);
        }
    }

    if (results.count && !form_is(t->fresh, true)) {
        form_if(form_not(t->fresh));
        for (int r = 0; r < results.count; r++)
            SET(results.items[r], reduced(t, form_load(t->w->vector, addresses.items[r]), results.items[r]));
        form_end(t->f);
    }
    const bool streams = kernel_streams_result(t->plan) && results.count == tile_place_count(t) &&
                         t->columns * t->plan->machine->vector.bytes % KERNEL_LINE == 0;
    for (int first = 0; first < results.count; first += streams ? t->columns : 1)
        if (streams)
            stream_row(t, &addresses.items[first], &results.items[first]);
        else
            form_store(addresses.items[first], results.items[first]);
}

/* Where any vector of a tile may be short, one test of them all serves the usual case. */
static void store_if_none_is_short(tile *t)
{
    t->has_whole_vectors = true;
    if (is_whole_vector(t, (place){0, 0, 0})) {
        form_value points = form_index(t->f, 0);
        for (int column = 0; column < t->columns; column++)
            points = ADD(points, entry_count(AT(t->w->tables[BUNDLE_COLUMN], column)));
        form_if(form_expect(EQ(points, t->column_points), true));
        store_whole_vectors(t);
        tile_return(t);
        form_end(t->f);
        tile_begin_stage(t, t->stage);
    }
    t->has_whole_vectors = false;
}

form_value tile_is_stored(const tile *t, bool all)
{
    const condition_list *stored = &t->shape->stored;
    form_value holds = form_truth(t->f, true);
    for (const condition *c = stored->items; c < stored->items + stored->count; c++) {
        if (c->low != -NO_LIMIT)
            holds = AND(holds, GE(tile_extreme(t, c->form, !all), c->low));
        if (c->high != NO_LIMIT)
            holds = AND(holds, LE(tile_extreme(t, c->form, all), c->high));
    }
    return holds;
}

/* A place that is known only at run time: its entry along each side, and its point within that. */
typedef struct {
    form_value entry[BUNDLE_COUNT], within[BUNDLE_COUNT];
} any_place;

static any_place find_place(const tile *t, form_value number)
{
    any_place at = {0};
    number = form_convert(FORM_TYPE(UNSIGNED), number); /* which is quicker to divide */
    for (bundle_kind side = BUNDLE_ROW; side <= BUNDLE_COLUMN; side++) {
        const int64_t chunk = t->plan->bundles[side].chunk;
        form_value point = side == BUNDLE_ROW ? DIV(number, t->columns) : MUL(REM(number, t->columns), t->column_width);
        at.entry[side] = AT(t->w->tables[side], form_let(t->f, "entry", DIV(point, chunk)));
        at.within[side] = form_let(t->f, "within", form_convert(FORM_TYPE(INDEX), REM(point, chunk)));
    }
    return at;
}

static form_value value_at_any(const tile *t, int form, const any_place *at)
{
    form_value sum = entry_form(AT(t->w->tables[BUNDLE_BATCH], 0), form);
    for (bundle_kind side = BUNDLE_ROW; side <= BUNDLE_COLUMN; side++)
        sum = ADD(ADD(sum, entry_form(at->entry[side], form)), MUL(at->within[side], lower_stride(t->w, side, form)));
    return sum;
}

static form_value clipped_at_any(const tile *t, form_value mask, const condition_list *list, const any_place *at)
{
    for (const condition *c = list->items; c < list->items + list->count; c++)
        mask = lower_clip(mask, value_at_any(t, c->form, at), kernel_stride(t->plan, t->plan->vector, c->form), c);
    return form_let(t->f, "lanes", mask);
}

/* A tile on the edge of the domain was computed whole. Its results go out by a loop, which keeps the code small. */
static void store_limited(tile *t)
{
    const kernel_operand *output = &t->shape->operands[0];
    form_list list = {0};
    for (int number = 0; number < tile_place_count(t); number += t->plan->unroll)
        PUSH(&list, result_at(t, tile_place_at(t, number)));
    form_value results = form_let(t->f, "results", form_aggregate(t->f, form_array(t->w->vector, list.count), list));

    form_value number = FOR_AS(LOOP_ROLLED, t->f, "place", 0, list.count, 1);
    const any_place at = find_place(t, number);
    form_value left = SUB(entry_count(at.entry[BUNDLE_COLUMN]), at.within[BUNDLE_COLUMN]);
    form_value inside = clipped_at_any(t, SPAN(0, MIN_OF(left, t->column_width)), &output->guards, &at);
    form_value stored = clipped_at_any(t, inside, &t->shape->stored, &at);

    form_value offset = ADD(value_at_any(t, output->offset.form, &at), lower_constant(t->w, output->offset, NULL));
    const form_destination to = output_at(t, ADD(t->w->out, offset), t->plan->vector);
    if (t->shape->clears)
        form_put(to, inside, form_select(stored, AT(results, number), lower_identity(t->w)));
    else
        form_put(to, stored, AT(results, number));
    form_end(t->f);
}

void tile_return(const tile *t)
{
    form_return(t->f, form_type_is(t->f->result, FORM_TRUTH) ? form_truth(t->f, true) : NULL);
}

void tile_store(tile *t, stage which)
{
    tile_begin_stage(t, which);
    if (t->plan->vector == BUNDLE_SUM && which == STAGE_STORE)
        fold_lanes(t);
    if (t->plan->folds_rows)
        fold_rows(t);
    if (t->shape->stored.count && which == STAGE_STORE) {
        form_if(form_not(tile_is_stored(t, true)));
        store_limited(t);
        tile_return(t);
        form_end(t->f);
        tile_begin_stage(t, which);
    }

    if (t->plan->has_open_blocks)
        store_if_none_is_short(t);
    store_whole_vectors(t);
    const bool transposes = kernel_transposes(t->plan, 0);
    for (int number = 0; number < tile_place_count(t); number += t->plan->unroll) {
        const place at = tile_place_at(t, number);
        if (!transposes && !is_whole_vector(t, at) && !is_folded(t, at.row))
            store_place(t, at);
        else if (transposes && at.row % t->plan->lanes == 0)
            store_transposed(t, at);
    }
}

static void prefetch_places(const tile *t, prefetch_kind kind, form_value buffer, form_term offset)
{
    const kernel_plan *k = t->plan;
    const int per_line =
        k->bundles[BUNDLE_COLUMN].entries > 1 ? 1 : (int)ceil_div(KERNEL_LINE, k->machine->vector.bytes);
    for (int row = 0; row < t->rows; row++)
        for (int column = 0; column < t->columns && !is_folded(t, row); column++)
            if (column % per_line == 0 || column == t->columns - 1)
                form_prefetch(kind, ADD(buffer, tile_value_at(t, offset, (place){row, column, 0})));
}

/* The output's lines arrive while the sum runs, and so do those of an array that the epilogue adds to it. */
void tile_prefetch_output(const tile *t)
{
    const kernel_plan *k = t->plan;
    const form_term offset = k->shape->operands[0].offset;
    for (int point = 0; point < t->column_points && kernel_transposes(k, 0); point++) {
        form_value vector = tile_value_at(t, offset, (place){t->rows - 1, point / k->lanes, 0});
        form_value lane = MUL(point % k->lanes, lower_stride(t->w, BUNDLE_COLUMN, offset.form));
        form_prefetch(PREFETCH_TO_WRITE, ADD(t->w->out, ADD(vector, lane)));
    }
    if (kernel_stride(k, k->vector, offset.form) != 1)
        return;
    prefetch_places(t, PREFETCH_TO_WRITE, t->w->out, offset);
    form_forget(t->w->out); /* or all those addresses are kept for the stores */

    const kernel_operand *first = k->shape->operands + k->shape->operand_count;
    for (const kernel_operand *o = first; t->finishes && o < first + k->shape->epilogue_operand_count; o++)
        if (o->buffer && o->offset.form == offset.form)
            prefetch_places(t, PREFETCH_TO_READ, t->w->buffers[o->buffer], o->offset);
}
