/* The register tile. Its sum is a list of runs, each a loop of steps. Steps at which the whole tile is inside every
 * array and constraint take a loop without tests; the others take a checked one, which skips rows and masks lanes. */
#include "exec/kernel_c_writer.h"

#include <math.h>
#include <string.h>

enum { MAX_UNROLLED_POWER = 64, STEPS_UNROLLED = 4, INLINED_STEPS = 16 };

/* One accumulator. */
typedef struct {
    int row, column, unroll;
} place;

typedef enum { STAGE_FAST, STAGE_CHECKED, STAGE_STORE } stage;

typedef struct {
    const kernel_writer *w;
    const kernel_plan *plan;
    text *out;
    int rows, columns;                           /* of accumulators */
    int column_points, column_width, step_width; /* the widths are points in a vector along that bundle */
    condition_list skips;                        /* of rows */
    condition_list masks;                        /* the other constraints */
    condition_list tests;                        /* all that a fast step takes for granted */
    stage stage;
    bool *written; /* for each operation and place, in this stage */
} tile;

static int place_count(const tile *t)
{
    return t->rows * t->columns * t->plan->unroll;
}

static place place_at(const tile *t, int number)
{
    int unroll = t->plan->unroll;
    return (place){number / unroll / t->columns, number / unroll % t->columns, number % unroll};
}

static const char *accumulator(const tile *t, place at)
{
    return FORMAT(t->w, "a%d_%d_%d", at.row, at.column, at.unroll);
}

static void begin_stage(tile *t, stage next)
{
    t->stage = next;
    t->written = ARENA_NEW(t->w->arena, bool, t->w->shape->body.count *place_count(t));
}

static int64_t point_of(const tile *t, bundle_kind side, place at)
{
    return side == BUNDLE_ROW ? at.row : at.column * t->column_width;
}

/* What the tables add to a form at a place; then what the place and the step add to that. */
static const char *table_part(const tile *t, int form, place at)
{
    text sum = {.arena = t->w->arena};
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++) {
        int64_t entry = b == BUNDLE_ROW || b == BUNDLE_COLUMN ? point_of(t, b, at) / t->plan->bundles[b].chunk : 0;
        if (kernel_depends(t->plan, b, form))
            text_add(&sum, "%s%s[%" PRId64 "].f%d", sum.length ? " + " : "", bundle_names[b], entry, form);
    }
    return sum.length ? text_string(&sum) : "0";
}

static const char *local_part(const tile *t, form_term term, place at)
{
    int64_t step = kernel_stride(t->plan, BUNDLE_SUM, term.form);
    int64_t constant = term.constant + step * at.unroll * t->step_width;
    for (bundle_kind side = BUNDLE_ROW; side <= BUNDLE_COLUMN; side++)
        constant += point_of(t, side, at) % t->plan->bundles[side].chunk * kernel_stride(t->plan, side, term.form);
    return step ? FORMAT(t->w, "k * %" PRId64 " + %" PRId64, step, constant) : FORMAT(t->w, "%" PRId64, constant);
}

static const char *value_at(const tile *t, form_term term, place at)
{
    return FORMAT(t->w, "%s + %s", table_part(t, term.form, at), local_part(t, term, at));
}

/* The lanes of a place that lie within the bundles' extents; NULL if all do. */
static const char *lanes_in_range(const tile *t, place at)
{
    const kernel_plan *k = t->plan;
    const bundle *b = &k->bundles[k->vector];
    if (k->vector == BUNDLE_SUM)
        return t->stage == STAGE_CHECKED
                   ? FORMAT(t->w, "hbl_first(hbl_min(steps - k - %d, %d))", at.unroll * k->lanes, k->lanes)
                   : NULL;
    if (b->entries > 1)
        return b->inner % k->lanes ? FORMAT(t->w, "hbl_first(column[%d].count)", at.column) : NULL;
    int left = t->column_points - at.column * k->lanes;
    return left < k->lanes ? FORMAT(t->w, "hbl_first(%d)", left) : NULL;
}

static const char *clipped(const tile *t, const char *span, const condition *c, place at)
{
    return kernel_c_clip(t->w, span ? span : FORMAT(t->w, "hbl_first(%d)", t->plan->lanes),
                         value_at(t, (form_term){c->form, 0}, at), kernel_stride(t->plan, t->plan->vector, c->form), c);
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

static const char *read_panel(const tile *t, int operand, bundle_kind side, place at)
{
    const char *address = FORMAT(t->w, "panel%d + k * %" PRId64 " + %" PRId64, operand,
                                 bundle_tile_points(&t->plan->bundles[side]), point_of(t, side, at));
    return FORMAT(t->w, side == BUNDLE_ROW ? "%s_splat(*(%s))" : "*(const %s_unaligned *)(%s)", t->w->vector, address);
}

static const char *read_in_place(const tile *t, int operand, place at)
{
    const kernel_writer *w = t->w;
    const kernel_plan *k = t->plan;
    const kernel_operand *o = &w->shape->operands[operand];
    const char *address =
        FORMAT(w, "x%d + (%s) + (%s)", o->buffer, table_part(t, o->offset.form, at), local_part(t, o->offset, at));
    int64_t stride = kernel_stride(k, k->vector, o->offset.form);
    bool uniform = stride == 0;
    for (int g = 0; g < o->guards.count; g++)
        uniform = uniform && !kernel_stride(k, k->vector, o->guards.items[g].form);
    const char *span = uniform ? NULL : lanes_in_range(t, at), *inside = NULL;
    for (int g = 0; g < o->guards.count; g++) {
        const condition *guard = &o->guards.items[g];
        if (is_implied(t, operand, guard))
            continue;
        if (uniform)
            inside = FORMAT(w, "%s%s && ", inside ? inside : "",
                            kernel_c_holds(w, value_at(t, (form_term){guard->form, 0}, at), guard));
        else
            span = clipped(t, span, guard, at);
    }
    if (inside)
        return FORMAT(w, "%s_splat(%s1 ? *(%s) : %s)", w->vector, inside, address, kernel_c_number(w, o->pad));
    if (uniform)
        return FORMAT(w, "%s_splat(*(%s))", w->vector, address);
    const char *load = kernel_c_load(w, o->type);
    if (span)
        return FORMAT(w, "%s(%s, %" PRId64 ", %s, %s)", load, address, stride, span, kernel_c_number(w, o->pad));
    return stride == 1 ? FORMAT(w, "%s_all(%s)", load, address)
                       : FORMAT(w, "%s_strided(%s, %" PRId64 ")", load, address, stride);
}

/* By repeated squaring, and a square root for a half. The compiler shares the repeated parts. */
static const char *constant_power(const tile *t, const char *base, double exponent)
{
    const kernel_writer *w = t->w;
    if (exponent < 0)
        return FORMAT(w, "1 / (%s)", constant_power(t, base, -exponent));
    if (exponent == 0.5)
        return FORMAT(w, "%s(%s)", kernel_c_function(w, EXPR_SQRT), base);
    if (exponent == 1)
        return base;
    double part = exponent < 2 ? 1 : floor(exponent / 2);
    return FORMAT(w, "(%s * %s)", constant_power(t, base, part), constant_power(t, base, exponent - part));
}

static const char *evaluate(tile *t, int o, place at);

static const char *compute(tile *t, int o, place at)
{
    static const char *const operators[] = {
        [EXPR_ADD] = "+",     [EXPR_SUBTRACT] = "-",      [EXPR_MULTIPLY] = "*", [EXPR_DIVIDE] = "/",
        [EXPR_LESS] = "<",    [EXPR_LESS_EQUAL] = "<=",   [EXPR_EQUAL] = "==",   [EXPR_NOT_EQUAL] = "!=",
        [EXPR_GREATER] = ">", [EXPR_GREATER_EQUAL] = ">="};
    const kernel_writer *w = t->w;
    const operation *operations = w->shape->body.operations, *op = &operations[o];
    if (op->kind == EXPR_NUMBER)
        return FORMAT(w, "%s_splat(%s)", w->vector, kernel_c_number(w, op->number));
    if (op->kind == EXPR_INDEX)
        return FORMAT(w, "%s_splat(%s) + %s_count() * (%s)%" PRId64, w->vector, value_at(t, w->shape->index_of[o], at),
                      w->vector, w->scalar, kernel_stride(t->plan, t->plan->vector, w->shape->index_of[o].form));
    if (op->kind == EXPR_READ) {
        int operand = w->shape->operand_of[o];
        bundle_kind side = kernel_packs(t->plan, operand);
        return side == BUNDLE_COUNT ? read_in_place(t, operand, at) : read_panel(t, operand, side, at);
    }
    const char *left = evaluate(t, op->operand[0], at);
    if (op->kind == EXPR_NEGATE)
        return FORMAT(w, "-%s", left);
    if (expr_operand_count(op->kind) == 1)
        return FORMAT(w, "%s(%s)", kernel_c_function(w, op->kind), left);
    const operation *second = &operations[op->operand[1]];
    if (op->kind == EXPR_POWER && second->kind == EXPR_NUMBER && second->number != 0 &&
        fabs(second->number) <= MAX_UNROLLED_POWER && 2 * second->number == floor(2 * second->number))
        return constant_power(t, left, second->number);
    const char *right = evaluate(t, op->operand[1], at);
    if (!operators[op->kind])
        return FORMAT(w, "%s(%s, %s)", kernel_c_function(w, op->kind), left, right);
    if (op->kind < EXPR_LESS)
        return FORMAT(w, "%s %s %s", left, operators[op->kind], right);
    return FORMAT(w, "(%s)((%s %s %s) & (%s_mask)%s_splat(1))", w->vector, left, operators[op->kind], right, w->vector,
                  w->vector);
}

static bool varies(const tile *t, int o, bundle_kind kind)
{
    return t->w->shape->body.operations[o].loops & t->plan->bundles[kind].set;
}

/* The variable that holds an operation at a place. Places that differ only in bundles which it ignores share one. */
static const char *evaluate(tile *t, int o, place at)
{
    at = (place){at.row * varies(t, o, BUNDLE_ROW), at.column * varies(t, o, BUNDLE_COLUMN),
                 at.unroll * varies(t, o, BUNDLE_SUM)};
    const char *name = FORMAT(t->w, "v%d_%d_%d_%d", o, at.row, at.column, at.unroll);
    bool *written = &t->written[o * place_count(t) + (at.row * t->columns + at.column) * t->plan->unroll + at.unroll];
    if (!*written) {
        const char *computed = compute(t, o, at);
        text_line(t->out, "const %s %s = %s;", t->w->vector, name, computed);
    }
    *written = true;
    return name;
}

/* Factors that vary alike are multiplied first, so that their product serves a whole row or column. */
static const char *product(tile *t, const factor_list *factors, place at)
{
    const char *whole = NULL;
    for (int class = 0; class < 4; class ++) {
        const char *alike = NULL;
        for (int f = 0; f < factors->count; f++) {
            int o = factors->operations[f];
            if (2 * varies(t, o, BUNDLE_ROW) + varies(t, o, BUNDLE_COLUMN) == class)
                alike = alike ? FORMAT(t->w, "(%s * %s)", alike, evaluate(t, o, at)) : evaluate(t, o, at);
        }
        if (alike)
            whole = whole ? FORMAT(t->w, "%s * %s", whole, alike) : alike;
    }
    return whole ? whole : FORMAT(t->w, "%s_splat(1)", t->w->vector);
}

static const char *reduced(const tile *t, const char *left, const char *right)
{
    reduction reduce = t->w->shape->nest->reduce;
    if (reduce == REDUCE_SUM)
        return FORMAT(t->w, "%s + %s", left, right);
    return FORMAT(t->w, "%s(%s, %s)", kernel_c_function(t->w, reduce == REDUCE_MAX ? EXPR_MAX : EXPR_MIN), left, right);
}

static void update(tile *t, place at)
{
    const char *name = accumulator(t, at), *next = product(t, &t->w->shape->factors, at), *span = NULL;
    if (t->w->shape->sum_loops)
        next = reduced(t, name, next);
    if (t->stage == STAGE_CHECKED) {
        span = t->plan->vector == BUNDLE_SUM ? lanes_in_range(t, at) : NULL;
        for (int m = 0; m < t->masks.count; m++)
            span = clipped(t, span, &t->masks.items[m], at);
    }
    if (span)
        next = FORMAT(t->w, "%s_select(%s_among(%s), %s, %s)", t->w->vector, t->w->vector, span, next, name);
    text_line(t->out, "%s = %s;", name, next);
}

static void write_fast_step(tile *t)
{
    begin_stage(t, STAGE_FAST);
    for (int number = 0; number < place_count(t); number++)
        update(t, place_at(t, number));
}

static bool changes_with_step(const tile *t, const condition_list *list)
{
    for (int c = 0; c < list->count; c++)
        if (kernel_stride(t->plan, BUNDLE_SUM, list->items[c].form))
            return true;
    return false;
}

/* A bit for each row that is not skipped. */
static void declare_live_rows(const tile *t)
{
    text_line(t->out, "unsigned live = 0;");
    for (int row = 0; row < t->rows; row++) {
        const char *all = "1";
        for (int s = 0; s < t->skips.count; s++) {
            const char *at = value_at(t, (form_term){t->skips.items[s].form, 0}, (place){row, 0, 0});
            all = FORMAT(t->w, "%s & %s", all, kernel_c_holds(t->w, at, &t->skips.items[s]));
        }
        text_line(t->out, "live |= (unsigned)(%s) << %d;", all, row);
    }
}

/* Evaluates, outside the rows' branches, the parts of an operation that the rows share. */
static void evaluate_shared(tile *t, int o, bool *seen)
{
    const operation *op = &t->w->shape->body.operations[o];
    if (seen[o] || op->kind == EXPR_NUMBER)
        return;
    seen[o] = true;
    for (int number = 0; number < place_count(t) / t->rows && !varies(t, o, BUNDLE_ROW); number++)
        evaluate(t, o, place_at(t, number));
    for (int k = 0; k < expr_operand_count(op->kind); k++)
        evaluate_shared(t, op->operand[k], seen);
}

static void write_checked_step(tile *t)
{
    const kernel_shape *s = t->w->shape;
    size_t flags = (size_t)s->body.count * (size_t)place_count(t);
    begin_stage(t, STAGE_CHECKED);
    if (changes_with_step(t, &t->skips))
        declare_live_rows(t);
    bool *seen = ARENA_NEW(t->w->arena, bool, s->body.count);
    for (int f = 0; f < s->factors.count && t->skips.count; f++)
        evaluate_shared(t, s->factors.operations[f], seen);
    const bool *shared = ARENA_COPY(t->w->arena, t->written, flags);
    for (int row = 0, in_row = place_count(t) / t->rows; row < t->rows; row++) {
        if (t->skips.count)
            text_open(t->out, "if (live & %uu)", 1U << row);
        for (int number = row * in_row; number < (row + 1) * in_row; number++)
            update(t, place_at(t, number));
        if (t->skips.count) {
            text_close(t->out);
            memcpy(t->written, shared, flags);
        }
    }
}

/* The least or greatest value that the rows and columns of the tile add to a form. */
static const char *extreme(const tile *t, int form, bool greatest)
{
    const char *total = kernel_depends(t->plan, BUNDLE_BATCH, form) ? FORMAT(t->w, "batch->f%d", form) : "0";
    for (bundle_kind side = BUNDLE_ROW; side <= BUNDLE_COLUMN; side++) {
        if (!kernel_depends(t->plan, side, form))
            continue;
        const bundle *b = &t->plan->bundles[side];
        int64_t points = side == BUNDLE_ROW ? t->rows : t->column_points;
        int64_t reach = (min64(points, min64(b->chunk, b->inner)) - 1) * kernel_stride(t->plan, side, form);
        const char *best = FORMAT(t->w, "%s[0].f%d", bundle_names[side], form);
        for (int entry = 1; entry < ceil_div(points, b->chunk); entry++)
            best =
                FORMAT(t->w, "hbl_%s(%s, %s[%d].f%d)", greatest ? "max" : "min", best, bundle_names[side], entry, form);
        total = FORMAT(t->w, "%s + %s + %" PRId64, total, best, greatest ? max64(reach, 0) : min64(reach, 0));
    }
    return total;
}

static void declare_extremes(const tile *t)
{
    for (int c = 0; c < t->tests.count; c++) {
        const condition *test = &t->tests.items[c];
        if (test->low != -NO_LIMIT)
            text_line(t->out, "const int64_t least%d = %s;", test->form, extreme(t, test->form, false));
        if (test->high != NO_LIMIT)
            text_line(t->out, "const int64_t greatest%d = %s;", test->form, extreme(t, test->form, true));
    }
}

/* The steps of the current run at which the whole tile passes every test. */
static const char *safe_steps(const tile *t)
{
    const char *span = "hbl_first(steps)";
    for (int c = 0; c < t->tests.count; c++) {
        condition test = t->tests.items[c];
        const char *run = kernel_depends(t->plan, BUNDLE_SUM, test.form) ? FORMAT(t->w, " + sum->f%d", test.form) : "";
        int64_t stride = kernel_stride(t->plan, BUNDLE_SUM, test.form);
        if (test.low != -NO_LIMIT)
            span = kernel_c_clip(t->w, span, FORMAT(t->w, "least%d%s", test.form, run), stride,
                                 &(condition){test.form, test.low, NO_LIMIT, 0});
        if (test.high != NO_LIMIT)
            span = kernel_c_clip(t->w, span, FORMAT(t->w, "greatest%d%s", test.form, run), stride,
                                 &(condition){test.form, -NO_LIMIT, test.high, 0});
    }
    return span;
}

static void write_fast_loop(tile *t, const char *end)
{
    const kernel_shape *s = t->w->shape;
    int width = t->step_width * t->plan->unroll;
    bool cheap = s->body.count <= 2 * s->operand_count;
    if (t->plan->bundles[BUNDLE_SUM].chunk > width)
        text_line(t->out, "#pragma GCC unroll %d", cheap ? STEPS_UNROLLED : 1);
    text_open(t->out, "for (; k < %s - %d; k += %d)", end, width - 1, width);
    write_fast_step(t);
    text_close(t->out);
}

static void write_checked_loop(tile *t, const char *end)
{
    if (t->skips.count && !changes_with_step(t, &t->skips)) {
        declare_live_rows(t);
        text_line(t->out, "if (!live)");
        text_line(t->out, "    k = steps;");
    }
    text_line(t->out, "#pragma GCC unroll 1");
    text_open(t->out, "for (; k < %s; k += %d)", end, t->step_width * t->plan->unroll);
    write_checked_step(t);
    text_close(t->out);
}

static void write_run(tile *t)
{
    const bundle *sum = &t->plan->bundles[BUNDLE_SUM];
    int width = t->step_width * t->plan->unroll;
    bool ragged = sum->inner % width || sum->chunk % width;
    text_line(t->out, "const int64_t steps = %s;",
              sum->inner % sum->chunk ? "sum->count" : FORMAT(t->w, "%" PRId64, sum->chunk));
    text_line(t->out, "int64_t k = 0;");
    if (t->tests.count)
        text_line(t->out, "const hbl_span safe = %s;", safe_steps(t));
    if (changes_with_step(t, &t->tests)) {
        text_open(t->out, "while (k < steps)");
        text_open(t->out, "if (k >= safe.begin)");
        write_fast_loop(t, "safe.end");
        text_close(t->out);
        text_line(t->out, "const int64_t end = k < safe.begin ? hbl_min(safe.begin, steps) : steps;");
        write_checked_loop(t, "end");
        text_close(t->out);
        return;
    }
    if (t->tests.count)
        text_open(t->out, "if (__builtin_expect(safe.end != 0, 1))");
    write_fast_loop(t, "steps");
    if (t->tests.count && !ragged)
        text_line(t->out, "continue;");
    if (t->tests.count)
        text_close(t->out);
    if (t->tests.count || ragged)
        write_checked_loop(t, "steps");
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
    declare_extremes(t);
    text_open(t->out, "for (int64_t r = 0; r < %s; r++, sum++%s)", k->bundles[BUNDLE_SUM].block == 1 ? "1" : "runs",
              text_string(&advance));
    write_run(t);
    text_close(t->out);
}

/* A vector along the sum is folded in halves, to its first lane. */
static void fold_lanes(const tile *t, place at)
{
    const char *name = accumulator(t, at);
    for (int unroll = 1; unroll < t->plan->unroll; unroll++)
        text_line(t->out, "%s = %s;", name, reduced(t, name, accumulator(t, (place){at.row, at.column, unroll})));
    for (int half = t->plan->lanes / 2; half; half /= 2) {
        text picks = {.arena = t->w->arena};
        for (int lane = 0; lane < t->plan->lanes; lane++)
            text_add(&picks, ", %d", lane ^ half);
        const char *swapped = FORMAT(t->w, "HBL_SHUFFLE(%s, %s, %s%s)", t->w->vector, name, name, text_string(&picks));
        text_line(t->out, "%s = %s;", name, reduced(t, name, swapped));
    }
}

static void write_store(tile *t, place at)
{
    const kernel_writer *w = t->w;
    const kernel_operand *output = &w->shape->operands[0];
    bool along_sum = t->plan->vector == BUNDLE_SUM;
    if (along_sum)
        fold_lanes(t, at);
    const char *result = FORMAT(w, w->shape->negated ? "-%s" : "%s", accumulator(t, at));
    if (w->shape->scales.count)
        result = FORMAT(w, "%s * (%s)", result, product(t, &w->shape->scales, at));
    const char *span = along_sum ? "hbl_first(1)" : lanes_in_range(t, at);
    span = span ? span : FORMAT(w, "hbl_first(%d)", t->plan->lanes);
    for (int g = 0; g < output->guards.count; g++)
        span = clipped(t, span, &output->guards.items[g], at);
    const char *address = FORMAT(w, "out + (%s)", value_at(t, output->offset, at));
    if (along_sum && !output->guards.count)
        text_line(t->out, "%s_one(%s, (%s)[0], fresh);", kernel_c_put(w), address, result);
    else
        text_line(t->out, "%s(%s, %" PRId64 ", %s, %s, fresh);", kernel_c_put(w), address,
                  kernel_stride(t->plan, t->plan->vector, output->offset.form), span, result);
}

/* The output's lines arrive while the sum runs. */
static void prefetch_output(const tile *t)
{
    const kernel_plan *k = t->plan;
    form_term offset = k->shape->operands[0].offset;
    if (kernel_stride(k, k->vector, offset.form) != 1)
        return;
    int per_line = k->bundles[BUNDLE_COLUMN].entries > 1 ? 1 : (int)ceil_div(64, k->machine->vector.bytes);
    for (int row = 0; row < t->rows; row++)
        for (int column = 0; column < t->columns; column++)
            if (column % per_line == 0 || column == t->columns - 1)
                text_line(t->out, "__builtin_prefetch(out + (%s), 1);", value_at(t, offset, (place){row, column, 0}));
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
        }
    }
}

const char *kernel_c_tile_operands(const kernel_writer *w, bool declare)
{
    text list = {.arena = w->arena};
    bool *listed = ARENA_NEW(w->arena, bool, w->shape->nest->reference_count);
    for (int operand = 1; operand < w->shape->operand_count; operand++) {
        const kernel_operand *o = &w->shape->operands[operand];
        bundle_kind side = kernel_packs(w->plan, operand);
        if (side != BUNDLE_COUNT && declare)
            text_add(&list, "const %s *restrict panel%d, ", w->scalar, operand);
        else if (side != BUNDLE_COUNT)
            text_add(&list, "panel%d + %s_tile * %" PRId64 ", ", operand, bundle_names[side],
                     kernel_panel_stride(w->plan, side));
        else if (!listed[o->buffer] && declare)
            text_add(&list, "const %s *restrict x%d, ", kernel_c_type(o->type), o->buffer);
        else if (!listed[o->buffer])
            text_add(&list, "x%d, ", o->buffer);
        listed[o->buffer] |= side == BUNDLE_COUNT;
    }
    return text_string(&list);
}

void kernel_c_tile(const kernel_writer *w, const char *suffix, int rows, int columns)
{
    const kernel_plan *k = w->plan;
    const bundle *sum = &k->bundles[BUNDLE_SUM];
    tile t = {.w = w, .plan = k, .out = w->out, .rows = rows, .column_points = columns};
    t.column_width = k->vector == BUNDLE_COLUMN ? k->lanes : 1;
    t.step_width = k->lanes / t.column_width;
    t.columns = (int)ceil_div(columns, t.column_width);
    sort_conditions(&t);
    bool long_sum = sum->block * sum->chunk > INLINED_STEPS;
    text tables = {.arena = w->arena};
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
        text_add(&tables, "const %s_%s *restrict %s, ", w->name, bundle_names[b], bundle_names[b]);
    text_open(t.out, "%s void %s_%s(%s *restrict out, %s%sint64_t runs, int fresh)",
              long_sum ? "HBL_APART" : "HBL_INLINE", w->name, suffix, kernel_c_type(w->target),
              kernel_c_tile_operands(w, true), text_string(&tables));
    for (int number = 0; number < place_count(&t); number++)
        text_line(t.out, "%s %s = %s_splat(%s);", w->vector, accumulator(&t, place_at(&t, number)), w->vector,
                  kernel_c_number(w, reduction_identity(w->shape->nest->reduce)));
    if (long_sum)
        prefetch_output(&t);
    write_sum(&t);
    begin_stage(&t, STAGE_STORE);
    for (int number = 0; number < place_count(&t); number += k->unroll)
        write_store(&t, place_at(&t, number));
    text_close(t.out);
    text_add(t.out, "\n");
}
