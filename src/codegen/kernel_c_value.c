/* The nest's expression at the places of a register tile: addresses, reads and arithmetic. */
#include "codegen/kernel_c_tile.h"

#include "codegen/arithmetic_c.h"

#include <math.h>
#include <string.h>

int tile_place_count(const tile *t)
{
    return t->rows * t->columns * t->plan->unroll;
}

place tile_place_at(const tile *t, int number)
{
    int unroll = t->plan->unroll;
    return (place){number / unroll / t->columns, number / unroll % t->columns, number % unroll};
}

const char *tile_accumulator(const tile *t, place at)
{
    return FORMAT(t->w, "a%d_%d_%d", at.row, at.column, at.unroll);
}

void tile_begin_stage(tile *t, stage next)
{
    t->stage = next;
    t->written = ARENA_NEW(t->w->arena, bool, t->w->shape->body.count *tile_place_count(t));
}

int64_t tile_point_of(const tile *t, bundle_kind side, place at)
{
    return side == BUNDLE_ROW ? at.row : at.column * t->column_width;
}

/* What the tables add to a form at a place; then what the place and the step add to that. */
static const char *table_part(const tile *t, int form, place at)
{
    text sum = {.arena = t->w->arena};
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++) {
        int64_t entry = b == BUNDLE_ROW || b == BUNDLE_COLUMN ? tile_point_of(t, b, at) / t->plan->bundles[b].chunk : 0;
        if (kernel_c_tabulates(t->plan, b, form))
            text_add(&sum, "%s%s[%" PRId64 "].f%d", sum.length ? " + " : "", bundle_names[b], entry, form);
    }
    return sum.length ? text_string(&sum) : "0";
}

static const char *local_part(const tile *t, form_term term, place at)
{
    int64_t steps[BUNDLE_COUNT] = {[BUNDLE_SUM] = (int64_t)at.unroll * t->step_width};
    for (bundle_kind side = BUNDLE_ROW; side <= BUNDLE_COLUMN; side++)
        steps[side] = tile_point_of(t, side, at) % t->plan->bundles[side].chunk;
    const char *constant = kernel_c_constant(t->w, term, steps);
    if (!kernel_stride(t->plan, BUNDLE_SUM, term.form))
        return constant;
    return FORMAT(t->w, "k * %s + %s", kernel_c_stride(t->w, BUNDLE_SUM, term.form), constant);
}

const char *tile_value_at(const tile *t, form_term term, place at)
{
    return FORMAT(t->w, "%s + %s", table_part(t, term.form, at), local_part(t, term, at));
}

static const char *pointer_name(const tile *t, int operand, place at)
{
    int64_t entry[BUNDLE_COUNT] = {0};
    for (bundle_kind side = BUNDLE_ROW; side <= BUNDLE_COLUMN; side++)
        if (kernel_c_tabulates(t->plan, side, t->w->shape->operands[operand].offset.form))
            entry[side] = tile_point_of(t, side, at) / t->plan->bundles[side].chunk;
    return FORMAT(t->w, "p%d_%" PRId64 "_%" PRId64, operand, entry[BUNDLE_ROW], entry[BUNDLE_COLUMN]);
}

void tile_declare_pointers(const tile *t)
{
    const kernel_shape *s = t->w->shape;
    text declared = {.arena = t->w->arena};
    for (int operand = 1; operand < s->operand_count; operand++)
        for (int number = 0; number < tile_place_count(t) && kernel_packs(t->plan, operand) == BUNDLE_COUNT; number++) {
            const kernel_operand *o = &s->operands[operand];
            place at = tile_place_at(t, number);
            const char *name = FORMAT(t->w, " %s ", pointer_name(t, operand, at));
            if (strstr(text_string(&declared), name))
                continue;
            text_add(&declared, "%s", name);
            text_line(t->out, "const %s *const%s__attribute__((unused)) = x%d + (%s);", kernel_c_type(o->type), name,
                      o->buffer, table_part(t, o->offset.form, at));
        }
}

const char *tile_address(const tile *t, int operand, place at)
{
    const kernel_writer *w = t->w;
    const kernel_operand *o = &w->shape->operands[operand];
    if (operand && t->stage < STAGE_STORE)
        return FORMAT(w, "%s + (%s)", pointer_name(t, operand, at), local_part(t, o->offset, at));
    return FORMAT(w, "%s + (%s) + (%s)", operand ? FORMAT(w, "x%d", o->buffer) : "out",
                  table_part(t, o->offset.form, at), local_part(t, o->offset, at));
}

const char *tile_lanes_in_range(const tile *t, place at)
{
    const kernel_plan *k = t->plan;
    const bundle *b = &k->bundles[k->vector];
    if (k->vector == BUNDLE_SUM)
        return t->stage == STAGE_CHECKED
                   ? FORMAT(t->w, "hbl_first(hbl_min(steps - k - %d, %d))", at.unroll * k->lanes, k->lanes)
                   : NULL;
    if (b->entries > 1)
        return kernel_inner_is_multiple(k, k->vector, k->lanes)
                   ? NULL
                   : FORMAT(t->w, "hbl_first(column[%d].count)", at.column);
    if (t->is_masked && at.column == t->columns - 1)
        return "last_lanes";
    int left = t->column_points - at.column * k->lanes;
    return left < k->lanes ? FORMAT(t->w, "hbl_first(%d)", left) : NULL;
}

const char *tile_lane_count(const tile *t, place at)
{
    const char *span = tile_lanes_in_range(t, at);
    return span ? FORMAT(t->w, "%s.end", span) : FORMAT(t->w, "%d", t->plan->lanes);
}

/* The values of a bundle's innermost loop at a place, wherever in a box a tile of this size lies. */
static interval inner_values(const tile *t, bundle_kind kind, place at, int lanes)
{
    const bundle *b = &t->plan->bundles[kind];
    if (kind == BUNDLE_SUM && t->step != ANY_STEP)
        return (interval){t->step, t->step};
    if (kind == BUNDLE_SUM || kind == BUNDLE_BATCH || b->entries > 1 || kernel_inner_extents(t->plan, kind).is_open)
        return (interval){0, b->inner - 1};
    int64_t points = kind == BUNDLE_ROW ? t->rows : t->column_points;
    int64_t first = tile_point_of(t, kind, at), last = min64(first + (kind == t->plan->vector ? lanes : 1), points) - 1;
    if (points == b->chunk)
        return (interval){first, (b->inner / b->chunk - 1) * b->chunk + last};

    const extent_list inner = kernel_inner_extents(t->plan, kind);
    interval edge = {b->inner, 0};
    for (const int64_t *extent = inner.values; extent < inner.values + inner.count; extent++)
        if (*extent % b->chunk == points)
            edge = (interval){min64(edge.low, *extent - points), max64(edge.high, *extent - points)};
    return (interval){edge.low + first, edge.high + last};
}

/* The values that a form takes in the first so many lanes of a place. */
static interval reach_at(const tile *t, int form, place at, int lanes)
{
    const kernel_shape *s = t->w->shape;
    interval reach = tiling_origin_range(s->tiling, &s->forms[form]);
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++) {
        const bundle *b = &t->plan->bundles[kind];
        for (int l = 0; l < b->loop_count; l++) {
            interval values =
                l == b->loop_count - 1 ? inner_values(t, kind, at, lanes) : (interval){0, s->extent[b->loops[l]] - 1};
            int64_t coefficient = s->forms[form].coefficient[b->loops[l]];
            reach.low += coefficient * (coefficient > 0 ? values.low : values.high);
            reach.high += coefficient * (coefficient > 0 ? values.high : values.low);
        }
    }
    return reach;
}

bool tile_may_fail(const tile *t, condition *c, place at)
{
    interval reach = reach_at(t, c->form, at, t->plan->lanes);
    c->low = reach.low >= c->low ? -NO_LIMIT : c->low;
    c->high = reach.high <= c->high ? NO_LIMIT : c->high;
    return c->low != -NO_LIMIT || c->high != NO_LIMIT;
}

const char *tile_clipped(const tile *t, const char *span, const condition *c, place at)
{
    condition open = *c;
    if (!tile_may_fail(t, &open, at))
        return span;
    interval first = reach_at(t, c->form, at, 1); /* if it is known, the compiler makes the mask a constant */
    return kernel_c_clip(t->w, span ? span : FORMAT(t->w, "hbl_first(%d)", t->plan->lanes),
                         first.low == first.high ? FORMAT(t->w, "%" PRId64, first.low)
                                                 : tile_value_at(t, (form_term){.form = c->form}, at),
                         kernel_stride(t->plan, t->plan->vector, c->form), &open);
}

const char *tile_extreme(const tile *t, int form, bool greatest)
{
    const char *total = kernel_c_tabulates(t->plan, BUNDLE_BATCH, form) ? FORMAT(t->w, "batch->f%d", form) : "0";
    for (bundle_kind side = BUNDLE_ROW; side <= BUNDLE_COLUMN; side++) {
        if (!kernel_c_tabulates(t->plan, side, form))
            continue;
        const bundle *b = &t->plan->bundles[side];
        int64_t points = side == BUNDLE_ROW ? t->rows : t->column_points;
        const int64_t longest = t->w->shape->tiling->generic ? b->chunk : min64(b->chunk, b->inner);
        int64_t reach = (min64(points, longest) - 1) * kernel_stride(t->plan, side, form);
        const char *best = FORMAT(t->w, "%s[0].f%d", bundle_names[side], form);
        for (int entry = 1; entry < ceil_div(points, b->chunk); entry++)
            best =
                FORMAT(t->w, "hbl_%s(%s, %s[%d].f%d)", greatest ? "max" : "min", best, bundle_names[side], entry, form);
        total = FORMAT(t->w, "%s + %s + %" PRId64, total, best, greatest ? max64(reach, 0) : min64(reach, 0));
    }
    return total;
}

/* Whether a read is only made under a row's branch that implies this guard. */
static bool is_implied(const tile *t, int operand, const condition *guard)
{
    if (t->stage != STAGE_CHECKED || !kernel_operand_depends(t->plan, BUNDLE_ROW, operand))
        return t->stage == STAGE_FAST;
    for (int s = 0; s < t->skips.count; s++) {
        const condition *skip = &t->skips.items[s];
        if (skip->form == guard->form && skip->low >= guard->low && skip->high <= guard->high)
            return true;
    }
    return false;
}

static const char *panel_address(const tile *t, int operand, bundle_kind side, place at)
{
    return FORMAT(t->w, "panel%d + k * %" PRId64 " + %" PRId64, operand, bundle_tile_points(&t->plan->bundles[side]),
                  tile_point_of(t, side, at));
}

static const char *read_panel(const tile *t, int operand, bundle_kind side, place at)
{
    const char *address = panel_address(t, operand, side, at);
    return FORMAT(t->w, side == BUNDLE_ROW ? "%s_splat(*(%s))" : "*(const %s_unaligned *)(%s)", t->w->vector, address);
}

static const char *read_in_place(const tile *t, int operand, place at)
{
    const kernel_writer *w = t->w;
    const kernel_plan *k = t->plan;
    const kernel_operand *o = &w->shape->operands[operand];
    const char *address = tile_address(t, operand, at);
    int64_t stride = kernel_stride(k, k->vector, o->offset.form);
    bool uniform = stride == 0;
    for (int g = 0; g < o->guards.count; g++)
        uniform = uniform && !kernel_stride(k, k->vector, o->guards.items[g].form);
    const char *span = uniform ? NULL : tile_lanes_in_range(t, at), *inside = NULL;
    for (int g = 0; g < o->guards.count; g++) {
        const condition *guard = &o->guards.items[g];
        if (is_implied(t, operand, guard))
            continue;
        if (uniform)
            inside = FORMAT(w, "%s%s && ", inside ? inside : "",
                            kernel_c_holds(w, tile_value_at(t, (form_term){.form = guard->form}, at), guard));
        else
            span = tile_clipped(t, span, guard, at);
    }
    if (inside)
        return FORMAT(w, "%s_splat(%s1 ? *(%s) : %s)", w->vector, inside, address, kernel_c_number(w, o->pad));
    if (uniform)
        return FORMAT(w, "%s_splat(*(%s))", w->vector, address);
    const char *load = kernel_c_load(w, o->type), *step = kernel_c_stride(w, k->vector, o->offset.form);
    if (span)
        return FORMAT(w, "%s(%s, %s, %s, %s)", load, address, step, span, kernel_c_number(w, o->pad));
    if (stride == 1 && o->type == w->shape->type)
        return FORMAT(w, "*(const %s_unaligned *)(%s)", w->vector, address);
    return stride == 1 ? FORMAT(w, "%s_all(%s)", load, address) : FORMAT(w, "%s_strided(%s, %s)", load, address, step);
}

/* The first row of a square loads all of it. */
static const char *read_transposed(tile *t, int o, place at)
{
    const kernel_writer *w = t->w;
    const kernel_operand *read = &w->shape->operands[w->shape->operand_of[o]];
    int within = at.row % t->plan->lanes;
    place first = {at.row - within, at.column, 0};
    const char *square = FORMAT(w, "square%d_%d_%d", o, first.row, first.column);
    if (within) {
        tile_evaluate(t, o, first);
    } else {
        text_line(t->out, "%s %s[%d];", w->vector, square, t->plan->lanes);
        text_line(t->out, "%s(%s, x%d + (%s), %s, %s, %d);", kernel_c_load_square(w), square, read->buffer,
                  tile_value_at(t, read->offset, at), kernel_c_stride(w, BUNDLE_COLUMN, read->offset.form),
                  tile_lane_count(t, at), (int)min64(t->rows - at.row, t->plan->lanes));
    }
    return FORMAT(w, "%s[%d]", square, within);
}

static const char *unrolled_power(const kernel_writer *w, const char *base, double exponent)
{
    const char *root = NULL;
    if (exponent != floor(exponent)) {
        base = FORMAT(w, "%s(%s)", kernel_c_root_base(w), base);
        root = kernel_c_function(w, EXPR_SQRT);
    }
    return arithmetic_c_power(w->arena, w->helpers, w->shape->type, base, exponent, root);
}

/* The lanes in which a factor is padding get 0. A fast step has none, but in panels; see kernel_multiplies_padding. */
static const char *masked_product(const tile *t, int o, const char *left, const char *right, place at)
{
    const kernel_writer *w = t->w;
    const padded_factors *padded = &w->shape->padded[o];
    const char *whole = arithmetic_c_product(w->arena, w->helpers, w->shape->type, left, right), *span = NULL;
    for (int f = 0; padded->masks && t->stage != STAGE_FAST && f < padded->count; f++) {
        const condition_list *guards = &w->shape->operands[w->shape->operand_of[padded->reads[f]]].guards;
        for (int g = 0; g < guards->count; g++)
            span = tile_clipped(t, span, &guards->items[g], at);
    }
    return span ? FORMAT(w, "(%s)((%s_mask)%s & %s_among(%s))", w->vector, w->vector, whole, w->vector, span) : whole;
}

/* If the operation reads one number for a whole row of the tile, as it is stored, its address; else NULL. */
static const char *row_number_address(const tile *t, int o, place at)
{
    const kernel_shape *s = t->w->shape;
    if (s->body.operations[o].kind != EXPR_READ || t->plan->vector != BUNDLE_COLUMN || tile_varies(t, o, BUNDLE_COLUMN))
        return NULL;
    const int operand = s->operand_of[o];
    if (s->operands[operand].type != s->type || s->operands[operand].guards.count ||
        kernel_transposes(t->plan, operand))
        return NULL;
    at = (place){at.row * tile_varies(t, o, BUNDLE_ROW), 0, at.unroll * tile_varies(t, o, BUNDLE_SUM)};
    const bundle_kind side = kernel_packs(t->plan, operand);
    return side == BUNDLE_ROW     ? panel_address(t, operand, side, at)
           : side == BUNDLE_COUNT ? tile_address(t, operand, at)
                                  : NULL;
}

static const char *sum_beside_extreme(tile *t, const operation *op, place at)
{
    for (int side = 0; side < 2 && t->plan->machine->vector.bytes == 64; side++) {
        const char *address = row_number_address(t, op->operand[side], at);
        if (address)
            return FORMAT(t->w, "%s(%s, %s)",
                          kernel_c_sum_beside_extreme(t->w,
                                                      op->kind == EXPR_ADD ? X_PLUS_Y
                                                      : side               ? X_MINUS_Y
                                                                           : Y_MINUS_X,
                                                      true),
                          tile_evaluate(t, op->operand[1 - side], at), address);
    }
    const char *left = tile_evaluate(t, op->operand[0], at), *right = tile_evaluate(t, op->operand[1], at);
    return FORMAT(t->w, "%s(%s, %s)",
                  kernel_c_sum_beside_extreme(t->w, op->kind == EXPR_ADD ? X_PLUS_Y : X_MINUS_Y, false), left, right);
}

static const char *compute(tile *t, int o, place at)
{
    const kernel_writer *w = t->w;
    const operation *operations = w->shape->body.operations, *op = &operations[o];
    if (op->kind == EXPR_NUMBER)
        return FORMAT(w, "%s_splat(%s)", w->vector, kernel_c_number(w, op->number));
    if (op->kind == EXPR_INDEX)
        return FORMAT(w, "%s_splat(%s) + %s_count() * (%s)%" PRId64, w->vector,
                      tile_value_at(t, w->shape->index_of[o], at), w->vector, w->scalar,
                      kernel_stride(t->plan, t->plan->vector, w->shape->index_of[o].form));
    if (op->kind == EXPR_READ) {
        int operand = w->shape->operand_of[o];
        bundle_kind side = t->stage == STAGE_EPILOGUE ? BUNDLE_COUNT : kernel_packs(t->plan, operand);
        if (t->stage != STAGE_CHECKED && kernel_transposes(t->plan, operand))
            return read_transposed(t, o, at);
        return side == BUNDLE_COUNT ? read_in_place(t, operand, at) : read_panel(t, operand, side, at);
    }
    if (t->ignores_nan && t->stage < STAGE_STORE && (op->kind == EXPR_ADD || op->kind == EXPR_SUBTRACT) &&
        t->plan->machine->vector.adds_by_multiplying && tile_varies(t, o, BUNDLE_ROW) &&
        tile_varies(t, o, BUNDLE_COLUMN))
        return sum_beside_extreme(t, op, at);
    if (w->shape->type == DTYPE_F64 && arithmetic_is_float_sum(w->shape->whole, &w->shape->body, o)) {
        const operation *sum = &operations[op->operand[0]];
        const char *first = tile_evaluate(t, sum->operand[0], at);
        return FORMAT(w, "%s(%s, %s)", kernel_c_float_sum(w, sum->kind), first, tile_evaluate(t, sum->operand[1], at));
    }
    const char *left = tile_evaluate(t, op->operand[0], at);
    if (op->kind == EXPR_NEGATE)
        return FORMAT(w, "-%s", left);
    if (expr_operand_count(op->kind) == 1)
        return FORMAT(w, "%s(%s)", kernel_c_function(w, op->kind), left);
    if (arithmetic_unrolls_power(&w->shape->body, op))
        return unrolled_power(w, left, operations[op->operand[1]].number);
    const char *right = tile_evaluate(t, op->operand[1], at);
    if (t->ignores_nan && t->stage < STAGE_STORE && (op->kind == EXPR_MAX || op->kind == EXPR_MIN))
        return FORMAT(w, "%s(%s, %s)", kernel_c_extreme_ignoring_nan(w, op->kind), left, right);

    if (op->kind == EXPR_MULTIPLY)
        return masked_product(t, o, left, right, at);
    if (op->kind == EXPR_POWER || expr_has(op->kind, OP_FUNCTION))
        return FORMAT(w, "%s(%s, %s)", kernel_c_function(w, op->kind), left, right);
    if (!expr_has(op->kind, OP_COMPARISON))
        return FORMAT(w, "%s %s %s", left, expr_spelling(op->kind), right);
    return FORMAT(w, "(%s)((%s %s %s) & (%s_mask)%s_splat(1))", w->vector, left, expr_spelling(op->kind), right,
                  w->vector, w->vector);
}

bool tile_varies(const tile *t, int o, bundle_kind kind)
{
    return t->w->shape->body.operations[o].loops & t->plan->bundles[kind].set;
}

const char *tile_evaluate(tile *t, int o, place at)
{
    at = (place){at.row * tile_varies(t, o, BUNDLE_ROW), at.column * tile_varies(t, o, BUNDLE_COLUMN),
                 at.unroll * tile_varies(t, o, BUNDLE_SUM)};
    const char *name = FORMAT(t->w, "v%d_%d_%d_%d", o, at.row, at.column, at.unroll);
    bool *written =
        &t->written[o * tile_place_count(t) + (at.row * t->columns + at.column) * t->plan->unroll + at.unroll];
    if (!*written) {
        const char *computed = compute(t, o, at);
        text_line(t->out, "const %s %s = %s;", t->w->vector, name, computed);
    }
    *written = true;
    return name;
}

static product times(const tile *t, product left, product right)
{
    return left.whole ? (product){FORMAT(t->w, "(%s * %s)", left.whole, right.whole), left.whole, right.whole} : right;
}

/* Factors that vary alike are multiplied first, so that their product serves a whole row or column. */
product tile_product(tile *t, const factor_list *factors, place at)
{
    product made = {0};
    for (int class = 0; class < 4; class ++) {
        product alike = {0};
        for (int f = 0; f < factors->count; f++) {
            int o = factors->operations[f];
            if (2 * tile_varies(t, o, BUNDLE_ROW) + tile_varies(t, o, BUNDLE_COLUMN) == class)
                alike = times(t, alike, (product){.whole = tile_evaluate(t, o, at)});
        }
        made = alike.whole ? times(t, made, alike) : made;
    }
    return made.whole ? made : (product){.whole = FORMAT(t->w, "%s_splat(1)", t->w->vector)};
}

const char *tile_reduced(const tile *t, const char *left, const char *right)
{
    reduction reduce = t->w->shape->nest->reduce;
    if (reduce == REDUCE_SUM || reduce == REDUCE_PRODUCT)
        return FORMAT(t->w, "%s %c %s", left, reduce == REDUCE_SUM ? '+' : '*', right);
    return FORMAT(t->w, "%s(%s, %s)", kernel_c_function(t->w, reduction_operation(reduce)), left, right);
}
