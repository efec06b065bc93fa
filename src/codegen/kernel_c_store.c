/* From a register tile's accumulators to the output. */
#include "codegen/kernel_c_tile.h"

/* Halves the lanes of two vectors at once: in the result, those with this bit clear are the first's. */
static const char *fold_pair(const tile *t, const char *first, const char *second, int bit)
{
    const kernel_writer *w = t->w;
    int lanes = t->plan->lanes;
    text picks[2] = {{.arena = w->arena}, {.arena = w->arena}};
    for (int lane = 0; lane < lanes; lane++) {
        text_add(&picks[0], ", %d", lane & bit ? lanes + lane : lane);
        text_add(&picks[1], ", %d", (lane & bit ? lanes + lane : lane) ^ bit);
    }
    const char *halves[2];
    for (int half = 0; half < 2; half++)
        halves[half] = FORMAT(w, "HBL_SHUFFLE(%s, %s, %s%s)", w->vector, first, second, text_string(&picks[half]));
    return tile_reduced(t, halves[0], halves[1]);
}

/* Vectors along the sum are folded together, as many as there are lanes, so that lane n of the first holds the nth's
 * total. That takes three operations for each, where one alone takes two for each halving. */
static void fold_lanes(const tile *t)
{
    int unroll = t->plan->unroll, lanes = t->plan->lanes, count = t->rows * t->columns;
    const char **names = ARENA_NEW(t->w->arena, const char *, count);
    for (int number = 0; number < tile_place_count(t); number++) {
        const char *name = tile_accumulator(t, tile_place_at(t, number)), **first = &names[number / unroll];
        if (number % unroll)
            text_line(t->out, "%s = %s;", *first, tile_reduced(t, *first, name));
        else
            *first = name;
    }
    for (int bit = 1; bit < lanes; bit *= 2)
        for (int n = 0; n < count; n += 2 * bit)
            text_line(t->out, "%s = %s;", names[n], fold_pair(t, names[n], names[n + bit < count ? n + bit : n], bit));
    text_line(t->out, "union { %s vectors[%d]; %s lanes[%d]; } totals;", t->w->vector, (int)ceil_div(count, lanes),
              t->w->scalar, count);
    for (int n = 0; n < count; n += lanes)
        text_line(t->out, "totals.vectors[%d] = %s;", n / lanes, names[n]);
    if (count > 2)
        text_line(t->out, "__asm__(\"\" : \"+m\"(totals)); /* loads take lanes out faster than shuffles do */");
}

static const char *result_at(tile *t, place at)
{
    const kernel_writer *w = t->w;
    if (t->stage == STAGE_EPILOGUE)
        return tile_evaluate(t, w->shape->body.epilogue, at);
    if (t->stage == STAGE_CLEAR)
        return FORMAT(w, "%s_splat(%s)", w->vector, kernel_c_number(w, reduction_identity(w->shape->nest->reduce)));
    const char *total = t->plan->vector == BUNDLE_SUM
                            ? FORMAT(w, "%s_splat(totals.lanes[%d])", w->vector, at.row * t->columns + at.column)
                            : tile_accumulator(t, at);
    const char *result = FORMAT(w, w->shape->negated ? "-%s" : "%s", total);
    if (w->shape->scales.count)
        result = FORMAT(w, "%s * (%s)", result, tile_product(t, &w->shape->scales, at).whole);
    /* In a private copy, -0 marks the elements that are not written. */
    return kernel_widens_sum(t->plan) && !w->shape->covers ? FORMAT(w, "%s + 0", result) : result;
}

static void write_store(tile *t, place at)
{
    const kernel_writer *w = t->w;
    const kernel_operand *output = &w->shape->operands[0];
    bool along_sum = t->plan->vector == BUNDLE_SUM;

    const char *result = result_at(t, at);
    const char *span = along_sum ? "hbl_first(1)" : tile_lanes_in_range(t, at);
    span = span ? span : FORMAT(w, "hbl_first(%d)", t->plan->lanes);
    for (int g = 0; g < output->guards.count; g++)
        span = tile_clipped(t, span, &output->guards.items[g], at);
    const char *address = tile_address(t, 0, at);
    if (along_sum && !output->guards.count)
        text_line(t->out, "%s_one(%s, (%s)[0], fresh);", kernel_c_put(w), address, result);
    else
        text_line(t->out, "%s(%s, %s, %s, %s, fresh);", kernel_c_put(w), address,
                  kernel_c_stride(w, t->plan->vector, output->offset.form), span, result);
}

/* Stores the rows from this place on, as many as a vector has lanes. */
static void write_transposed_store(tile *t, place at)
{
    const kernel_writer *w = t->w;
    form_term offset = w->shape->operands[0].offset;
    int rows = (int)min64(t->rows - at.row, t->plan->lanes);
    text results = {.arena = w->arena};
    for (int row = 0; row < rows; row++)
        text_add(&results, "%s, ", result_at(t, (place){at.row + row, at.column, 0}));
    text_line(t->out, "%s((%s[%d]){%s}, out + (%s), %s, %s, %d, fresh);", kernel_c_put_square(w), w->vector,
              t->plan->lanes, text_string(&results), tile_value_at(t, offset, at),
              kernel_c_stride(w, BUNDLE_COLUMN, offset.form), tile_lane_count(t, at), rows);
}

static bool is_whole_vector(const tile *t, place at)
{
    const kernel_operand *output = &t->w->shape->operands[0];
    return t->plan->vector == BUNDLE_COLUMN && kernel_stride(t->plan, BUNDLE_COLUMN, output->offset.form) == 1 &&
           !output->guards.count && t->w->target == t->w->shape->type && !tile_lanes_in_range(t, at);
}

/* The usual case is spelt out, which compiles faster than a helper's call for each. */
static void write_whole_vectors(tile *t)
{
    const kernel_writer *w = t->w;
    text combines = {.arena = w->arena, .depth = t->out->depth + 1},
         stores = {.arena = w->arena, .depth = t->out->depth};
    for (int number = 0; number < tile_place_count(t); number++) {
        place at = tile_place_at(t, number);
        if (!is_whole_vector(t, at))
            continue;
        const char *result = result_at(t, at), *name = FORMAT(w, "r%d", number);
        const char *stored = FORMAT(w, "*(%s_unaligned *)(%s)", w->vector, tile_address(t, 0, at));
        text_line(t->out, "%s %s = %s;", w->vector, name, result);
        text_line(&combines, "%s = %s;", name, tile_reduced(t, stored, name));
        text_line(&stores, "%s = %s;", stored, name);
    }
    text_open(t->out, "if (!fresh)");
    text_add(t->out, "%s", text_string(&combines));
    text_close(t->out);
    text_add(t->out, "%s", text_string(&stores));
}

const char *tile_is_stored(const tile *t, bool all)
{
    const condition_list *stored = &t->w->shape->stored;
    const char *holds = "1";
    for (const condition *c = stored->items; c < stored->items + stored->count; c++) {
        if (c->low != -NO_LIMIT)
            holds = FORMAT(t->w, "%s && %s >= %" PRId64, holds, tile_extreme(t, c->form, !all), c->low);
        if (c->high != NO_LIMIT)
            holds = FORMAT(t->w, "%s && %s <= %" PRId64, holds, tile_extreme(t, c->form, all), c->high);
    }
    return holds;
}

/* A tile on the edge of the domain was computed whole. Its results go out by a loop, which keeps the code small. */
static void write_limited_stores(tile *t)
{
    const kernel_writer *w = t->w;
    const kernel_plan *k = t->plan;
    const kernel_operand *output = &w->shape->operands[0];
    const bundle *rows = &k->bundles[BUNDLE_ROW], *columns = &k->bundles[BUNDLE_COLUMN];
    text results = {.arena = w->arena};
    for (int number = 0; number < tile_place_count(t); number += k->unroll)
        text_add(&results, "%s, ", result_at(t, tile_place_at(t, number)));
    text_line(t->out, "const %s results[] = {%s};", w->vector, text_string(&results));
    text_line(t->out, "#pragma GCC unroll 1");
    text_open(t->out, "for (unsigned place = 0; place < %d; place++)", t->rows * t->columns);
    text_line(t->out, "const int64_t i = place / %d, j = place %% %d * %d;", t->columns, t->columns, t->column_width);
    for (int form = 0; form < w->shape->form_count; form++) {
        const char *at = kernel_c_tabulates(k, BUNDLE_BATCH, form) ? FORMAT(w, "batch->f%d", form) : "0 * (i + j)";
        if (kernel_c_tabulates(k, BUNDLE_ROW, form))
            at = FORMAT(w, "%s + row[i / %" PRId64 "].f%d + i %% %" PRId64 " * %s", at, rows->chunk, form, rows->chunk,
                        kernel_c_stride(w, BUNDLE_ROW, form));
        if (kernel_c_tabulates(k, BUNDLE_COLUMN, form))
            at = FORMAT(w, "%s + column[j / %" PRId64 "].f%d + j %% %" PRId64 " * %s", at, columns->chunk, form,
                        columns->chunk, kernel_c_stride(w, BUNDLE_COLUMN, form));
        text_line(t->out, "const int64_t f%d __attribute__((unused)) = %s;", form, at);
    }
    const char *span = FORMAT(w, "hbl_first(hbl_min(column[j / %" PRId64 "].count - j %% %" PRId64 ", %d))",
                              columns->chunk, columns->chunk, t->column_width);
    for (const condition *c = output->guards.items; c < output->guards.items + output->guards.count; c++)
        span = kernel_c_clip(w, span, FORMAT(w, "f%d", c->form), kernel_stride(k, k->vector, c->form), c);
    text_line(t->out, "const hbl_span inside = %s;", span);
    span = "inside";
    for (const condition *c = w->shape->stored.items; c < w->shape->stored.items + w->shape->stored.count; c++)
        span = kernel_c_clip(w, span, FORMAT(w, "f%d", c->form), kernel_stride(k, k->vector, c->form), c);
    const char *result = "results[place]";
    if (w->shape->clears)
        result = FORMAT(w, "%s_select(%s_among(%s), %s, %s_splat(%s))", w->vector, w->vector, span, result, w->vector,
                        kernel_c_number(w, reduction_identity(w->shape->nest->reduce)));
    text_line(t->out, "%s(out + (f%d + %s), %s, %s, %s, fresh);", kernel_c_put(w), output->offset.form,
              kernel_c_constant(w, output->offset, NULL), kernel_c_stride(w, k->vector, output->offset.form),
              w->shape->clears ? "inside" : span, result);
    text_close(t->out);
}

void tile_return(const tile *t)
{
    text_line(t->out, "return%s;", t->ignores_nan || t->probes ? " 1" : "");
}

void tile_store(tile *t, stage which)
{
    tile_begin_stage(t, which);
    if (t->plan->vector == BUNDLE_SUM && which == STAGE_STORE)
        fold_lanes(t);
    if (t->w->shape->stored.count && which == STAGE_STORE) {
        text_open(t->out, "if (!(%s))", tile_is_stored(t, true));
        write_limited_stores(t);
        tile_return(t);
        text_close(t->out);
        tile_begin_stage(t, which);
    }
    write_whole_vectors(t);
    for (int number = 0; number < tile_place_count(t); number += t->plan->unroll) {
        place at = tile_place_at(t, number);
        if (!kernel_transposes(t->plan, 0) && !is_whole_vector(t, at))
            write_store(t, at);
        else if (kernel_transposes(t->plan, 0) && at.row % t->plan->lanes == 0)
            write_transposed_store(t, at);
    }
}

/* The output's lines arrive while the sum runs. */
void tile_prefetch_output(const tile *t)
{
    const kernel_plan *k = t->plan;
    form_term offset = k->shape->operands[0].offset;
    for (int point = 0; point < t->column_points && kernel_transposes(k, 0); point++)
        text_line(t->out, "__builtin_prefetch(out + (%s + %s), 1);",
                  tile_value_at(t, offset, (place){t->rows - 1, point / k->lanes, 0}),
                  kernel_c_constant(t->w, (form_term){.form = offset.form},
                                    (int64_t[BUNDLE_COUNT]){[BUNDLE_COLUMN] = point % k->lanes}));
    if (kernel_stride(k, k->vector, offset.form) != 1)
        return;
    int per_line = k->bundles[BUNDLE_COLUMN].entries > 1 ? 1 : (int)ceil_div(64, k->machine->vector.bytes);
    for (int row = 0; row < t->rows; row++)
        for (int column = 0; column < t->columns; column++)
            if (column % per_line == 0 || column == t->columns - 1)
                text_line(t->out, "__builtin_prefetch(%s, 1);", tile_address(t, 0, (place){row, column, 0}));
    text_line(t->out, "__asm__(\"\" : \"+r\"(out)); /* or all those addresses are kept for the stores */");
}
