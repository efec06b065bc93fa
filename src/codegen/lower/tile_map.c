/* In a map of floats that computes in double, each operation runs in vectors of its own type. A place is one vector of
 * floats, and so two of doubles. */
#include "codegen/lower/tile_map.h"

typedef struct {
    form_value floats; /* NULL unless it is read or computed as floats */
    form_value doubles[2];
} mixed;

static mixed from_floats(form_value floats)
{
    mixed made = {.floats = form_let(floats->owner, "v", floats)};
    const form_type doubles = form_vector(DTYPE_F64, floats->type.lanes / 2);
    for (int half = 0; half < 2; half++)
        made.doubles[half] = form_let(floats->owner, "v", form_convert(doubles, form_half(made.floats, half)));
    return made;
}

static form_value stride_of(const tile *t, int operand)
{
    return lower_stride(t->w, BUNDLE_COLUMN, t->shape->operands[operand].offset.form);
}

/* Of an operand, or of the output. */
static mixed load_floats(const tile *t, int operand, place at)
{
    const form_type floats = form_vector(DTYPE_F32, t->plan->lanes);
    form_value address = tile_address(t, operand, at), stride = stride_of(t, operand);
    if (form_is(stride, 0))
        return from_floats(form_splat(floats, AT(address, 0)));
    return from_floats(form_load_lanes(floats, address, stride, tile_lanes_in_range(t, at), 0));
}

static mixed compute(const tile *t, int o, place at, const mixed *values)
{
    const tape *body = &t->shape->body;
    const operation *op = &body->operations[o], *inner = &body->operations[op->operand[0]];
    if (op->kind == EXPR_READ)
        return load_floats(t, t->shape->operand_of[o], at);
    if (op->kind == EXPR_F64 || (op->kind == EXPR_F32 && values[op->operand[0]].floats))
        return values[op->operand[0]];
    if (arithmetic_is_float_sum(t->shape->whole, body, o)) {
        form_value x = values[inner->operand[0]].floats, y = values[inner->operand[1]].floats;
        if (x && y)
            return from_floats(form_operation(inner->kind, x, y));
    }

    mixed made = {0};
    for (int half = 0; half < 2; half++) {
        form_value x = values[op->operand[0]].doubles[half];
        form_value y = expr_operand_count(op->kind) == 2 ? values[op->operand[1]].doubles[half] : NULL;
        form_value result = op->kind == EXPR_NUMBER
                                ? form_constant(t->f, form_vector(DTYPE_F64, t->plan->lanes / 2), op->number)
                                : lower_operation(body, op, x, y);
        made.doubles[half] = form_let(t->f, "v", result);
    }
    return made;
}

/* A term must not be rounded before it is added to the output, so that is read here, and then replaced. */
static void store_mixed(const tile *t, place at, mixed term)
{
    const int lanes = t->plan->lanes / 2;
    const bool may_add = t->shape->nest->accumulates || t->shape->tiling->collides;
    const mixed old = may_add ? load_floats(t, 0, at) : term;
    form_destination to = {tile_address(t, 0, at), stride_of(t, 0), form_truth(t->f, true), REDUCE_SUM};
    form_value left = tile_lane_count(t, at);
    for (int half = 0; half < 2 && !form_is(GT(left, 0), false); half++) {
        form_value result = term.doubles[half];
        if (may_add)
            result = CHOOSE(t->fresh, result, ADD(old.doubles[half], result));
        form_put(to, SPAN(0, MIN_OF(left, lanes)), form_convert(form_vector(DTYPE_F32, lanes), result));
        to.address = ADD(to.address, MUL(to.stride, lanes));
        left = SUB(left, lanes);
    }
}

/* Each place may be stored at once: if the output overwrites an operand, that is read only where it is written. */
static void mixed_map(const tile *t)
{
    const tape *body = &t->shape->body;
    mixed *values = ARENA_NEW(t->w->arena, mixed, body->count);
    for (int number = 0; number < tile_place_count(t); number++) {
        for (int o = 0; o < body->count; o++)
            values[o] = compute(t, o, tile_place_at(t, number), values);
        store_mixed(t, tile_place_at(t, number), values[body->body]);
    }
}

/* Each lane of a transposed read, and each row of the result, is a stream of its own: more than the hardware follows.
 */
static void prefetch_squares(const tile *t, int operand)
{
    enum { TILES_AHEAD = 4 };
    const int form = t->shape->operands[operand].offset.form, out = t->shape->operands[0].offset.form;
    const int64_t rows_ahead = (int64_t)TILES_AHEAD * t->rows;
    for (int point = 0; point < t->column_points; point++) {
        form_value lane = MUL(point, lower_stride(t->w, BUNDLE_COLUMN, form));
        form_prefetch(PREFETCH_TO_READ, ADD(tile_address(t, operand, (place){0, 0, 0}), ADD(lane, rows_ahead)));
    }
    for (int row = 0; row < t->rows; row++)
        form_prefetch(PREFETCH_TO_WRITE, ADD(tile_address(t, 0, (place){row, 0, 0}),
                                             MUL(rows_ahead, lower_stride(t->w, BUNDLE_ROW, out))));
}

void tile_map(tile *t)
{
    tile_declare_pointers(t);
    tile_begin_stage(t, STAGE_FAST);
    for (int operand = 1; operand < t->shape->operand_count && t->shape->tiling->generic; operand++)
        if (kernel_transposes(t->plan, operand) && t->plan->bundles[BUNDLE_COLUMN].entries == 1)
            prefetch_squares(t, operand);
    lower_prefetches(t->w, 1);
    if (t->shape->is_mixed_map) {
        mixed_map(t);
        return;
    }

    for (int number = 0; number < tile_place_count(t); number++)
        t->accumulators[number] = tile_product(t, &t->shape->factors, tile_place_at(t, number)).whole;
    tile_store(t, STAGE_STORE);
}
