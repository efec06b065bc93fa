/* The nest's expression at the places of a register tile: reads and arithmetic. */
#include "codegen/lower/tile.h"

#include <float.h>
#include <math.h>

void tile_begin_stage(tile *t, stage next)
{
    t->stage = next;
    t->held = ARENA_NEW(t->w->arena, held_value, t->shape->body.count * tile_place_count(t));
}

bool tile_varies(const tile *t, int o, bundle_kind kind)
{
    return t->shape->body.operations[o].loops & t->plan->bundles[kind].set;
}

/* The first place at which an operation has the same value. */
static place first_alike(const tile *t, int o, place at)
{
    return (place){at.row * tile_varies(t, o, BUNDLE_ROW), at.column * tile_varies(t, o, BUNDLE_COLUMN),
                   at.unroll * tile_varies(t, o, BUNDLE_SUM)};
}

static held_value *held_at(const tile *t, int o, place at)
{
    return &t->held[o * tile_place_count(t) + tile_place_number(t, first_alike(t, o, at))];
}

/* Whether a read is only made under a row's branch that implies this guard. */
static bool is_implied(const tile *t, int operand, const condition *guard)
{
    if (t->has_inner_rows && kernel_decides_rows(t->plan, guard))
        return true;
    if (t->stage != STAGE_CHECKED || !kernel_operand_depends(t->plan, BUNDLE_ROW, operand))
        return t->stage == STAGE_FAST;
    for (int s = 0; s < t->skips.count; s++) {
        const condition *skip = &t->skips.items[s];
        if (skip->form == guard->form && skip->low >= guard->low && skip->high <= guard->high)
            return true;
    }
    return false;
}

static form_value panel_address(const tile *t, int operand, bundle_kind side, place at)
{
    form_value step = ADD(t->w->panels[operand], MUL(t->k, bundle_tile_points(&t->plan->bundles[side])));
    return ADD(step, tile_point_of(t, side, at));
}

static form_value read_panel(const tile *t, int operand, bundle_kind side, place at)
{
    form_value address = panel_address(t, operand, side, at);
    return side == BUNDLE_ROW ? form_splat(t->w->vector, AT(address, 0)) : form_load(t->w->vector, address);
}

/* Floats stay floats. All else is widened to the kernel's type. */
static form_value read_in_place(const tile *t, int operand, place at)
{
    const kernel_plan *k = t->plan;
    const kernel_operand *o = &t->shape->operands[operand];
    const form_type stored = form_vector(dtype_is_plain(o->type) ? o->type : t->shape->type, k->lanes);
    bool is_uniform = !kernel_stride(k, k->vector, o->offset.form);
    for (int g = 0; g < o->guards.count; g++)
        is_uniform = is_uniform && !kernel_stride(k, k->vector, o->guards.items[g].form);

    form_value mask = tile_lanes_in_range(t, at), inside = form_truth(t->f, true);
    for (const condition *guard = o->guards.items; guard < o->guards.items + o->guards.count; guard++) {
        if (is_implied(t, operand, guard))
            continue;
        if (is_uniform)
            inside = AND(inside, tile_holds(t, guard, at));
        else
            mask = tile_clipped(t, mask, guard, at);
    }

    form_value address = tile_address(t, operand, at);
    const form_type element = form_scalar(stored.element);
    if (is_uniform)
        return form_splat(stored, CHOOSE(inside, lower_load(t->w, o, element, address, form_index(t->f, 1), NULL),
                                         form_constant(t->f, element, o->pad)));
    form_value vector = lower_load(t->w, o, stored, address, lower_stride(t->w, k->vector, o->offset.form), mask);
    if (!kernel_spreads(t->shape, operand))
        return vector;
    const spread_operand *spread = &t->shape->spread;
    return form_spread(vector, spread->width, tile_value_at(t, (form_term){.form = spread->within}, at));
}

/* The first row of a square loads all of it. */
static form_value read_transposed(tile *t, int o, place at)
{
    const kernel_operand *read = &t->shape->operands[t->shape->operand_of[o]];
    const int lanes = t->plan->lanes;
    const place first = {at.row / lanes * lanes, at.column, 0};
    held_value *held = held_at(t, o, first);
    if (!held->square) {
        held->square = form_uninitialized(t->f, "square", form_array(t->w->vector, lanes));
        form_load_square(held->square, ADD(t->w->buffers[read->buffer], tile_value_at(t, read->offset, first)),
                         lower_stride(t->w, BUNDLE_COLUMN, read->offset.form), tile_lane_count(t, first),
                         (int)min64(t->rows - first.row, lanes));
    }
    return AT(held->square, at.row % lanes);
}

static form_value read_value(tile *t, int o, place at)
{
    const int operand = t->shape->operand_of[o];
    if (t->finishes && !t->shape->operands[operand].buffer)
        return tile_sum_at(t, at);
    if (t->stage != STAGE_CHECKED && kernel_transposes(t->plan, operand))
        return read_transposed(t, o, at);
    const bundle_kind side = t->stage == STAGE_EPILOGUE ? BUNDLE_COUNT : kernel_packs(t->plan, operand);
    return side == BUNDLE_COUNT ? read_in_place(t, operand, at) : read_panel(t, operand, side, at);
}

static form_value index_value(const tile *t, form_term index, place at)
{
    form_value steps = MUL(form_lane_numbers(t->f, t->w->vector), kernel_stride(t->plan, t->plan->vector, index.form));
    form_value first = (t->shape->tiling->generic ? tile_value_at : tile_folded_value_at)(t, index, at);
    return ADD(form_splat(t->w->vector, first), steps);
}

/* The lanes in which no factor of a product is padding. The others get 0. A fast step has no padding, but in panels;
 * see kernel_multiplies_padding. */
static form_value unpadded_lanes(const tile *t, int o, place at)
{
    const padded_factors *padded = &t->shape->padded[o];
    form_value mask = NULL;
    for (int f = 0; padded->masks && t->stage != STAGE_FAST && f < padded->count; f++) {
        const condition_list *guards = &t->shape->operands[t->shape->operand_of[padded->reads[f]]].guards;
        for (int g = 0; g < guards->count; g++)
            mask = tile_clipped(t, mask, &guards->items[g], at);
    }
    return mask;
}

/* If the operation reads one number for a whole row of the tile, as it is stored, its address; else NULL. */
static form_value row_number_address(const tile *t, int o, place at)
{
    const kernel_shape *s = t->shape;
    if (s->body.operations[o].kind != EXPR_READ || t->plan->vector != BUNDLE_COLUMN || tile_varies(t, o, BUNDLE_COLUMN))
        return NULL;
    const int operand = s->operand_of[o];
    if (s->operands[operand].type != s->type || s->operands[operand].guards.count ||
        kernel_transposes(t->plan, operand))
        return NULL;

    const bundle_kind side = kernel_packs(t->plan, operand);
    if (side == BUNDLE_ROW)
        return panel_address(t, operand, side, first_alike(t, o, at));
    return side == BUNDLE_COUNT ? tile_address(t, operand, first_alike(t, o, at)) : NULL;
}

/* Only with vectors of 64 bytes can the instruction spread a number itself. */
static form_value sum_beside_extreme(tile *t, const operation *op, place at)
{
    form_value terms[2] = {NULL, NULL};
    for (int side = 0; side < 2 && !terms[0] && t->plan->machine->vector.bytes == 64; side++)
        terms[side] = row_number_address(t, op->operand[side], at);
    for (int side = 0; side < 2; side++)
        if (!terms[side])
            terms[side] = tile_evaluate(t, op->operand[side], at);
    return form_sum_beside_extreme(op->kind, terms[0], terms[1]);
}

/* An operation's value, rounded to floats. */
static form_value as_floats(tile *t, int o, place at)
{
    form_value vector = tile_evaluate(t, o, at), narrow = held_at(t, o, at)->narrow;
    return form_convert(form_vector(DTYPE_F32, t->plan->lanes), narrow ? narrow : vector);
}

static form_value rounded_to_floats(tile *t, int o, place at)
{
    const operation *operations = t->shape->body.operations, *inner = &operations[operations[o].operand[0]];
    if (t->shape->type == DTYPE_F32 || !arithmetic_is_float_sum(t->shape->whole, &t->shape->body, o))
        return as_floats(t, operations[o].operand[0], at);
    form_value left = as_floats(t, inner->operand[0], at);
    return form_operation(inner->kind, left, as_floats(t, inner->operand[1], at));
}

/* Whether an operation is a max or min of reals with a number on this side. */
static bool is_clamp(const tile *t, const operation *op, int side)
{
    if ((op->kind != EXPR_MAX && op->kind != EXPR_MIN) || dtype_is_integer(t->shape->type))
        return false;
    const operation *limit = &t->shape->body.operations[op->operand[side]];
    return limit->kind == EXPR_NUMBER &&
           (limit->number == 0 ? !signbit(limit->number) : fabs(limit->number) >= FLT_MIN);
}

/* It gives a vector of the operation's own type, which may be narrower than the kernel's. */
static form_value compute(tile *t, int o, place at)
{
    const operation *op = &t->shape->body.operations[o];
    switch (op->kind) {
    case EXPR_NUMBER:
        return form_constant(t->f, t->w->vector, op->number);
    case EXPR_INDEX:
        return index_value(t, t->shape->index_of[o], at);
    case EXPR_READ:
        return read_value(t, o, at);
    case EXPR_F32:
        return rounded_to_floats(t, o, at);
    default:
        break;
    }

    const bool ignores_nan = t->ignores_nan && t->stage < STAGE_STORE;
    if (ignores_nan && (op->kind == EXPR_ADD || op->kind == EXPR_SUBTRACT) &&
        t->plan->machine->vector.adds_by_multiplying && tile_varies(t, o, BUNDLE_ROW) &&
        tile_varies(t, o, BUNDLE_COLUMN))
        return sum_beside_extreme(t, op, at);

    form_value x = tile_evaluate(t, op->operand[0], at);
    form_value y = expr_operand_count(op->kind) == 2 ? tile_evaluate(t, op->operand[1], at) : NULL;
    if (ignores_nan && (op->kind == EXPR_MAX || op->kind == EXPR_MIN))
        return form_extreme_ignoring_nan(op->kind, x, y);
    if (is_clamp(t, op, 0) && x->type.lanes > 1)
        return form_extreme_ignoring_nan(op->kind, x, y);
    if (is_clamp(t, op, 1) && x->type.lanes > 1) { /* a tie goes to the second operand, which shows if that is 0 */
        form_value clamped = form_extreme_ignoring_nan(op->kind, y, x);
        return t->shape->body.operations[op->operand[1]].number == 0 ? ADD(clamped, 0) : clamped;
    }
    form_value result = lower_operation(&t->shape->body, op, x, y);
    return op->kind == EXPR_MULTIPLY ? form_keep(unpadded_lanes(t, o, at), result) : result;
}

form_value tile_evaluate(tile *t, int o, place at)
{
    held_value *held = held_at(t, o, at);
    if (held->vector)
        return held->vector;

    held->vector = form_let(t->f, "v", compute(t, o, first_alike(t, o, at)));
    if (held->vector->type.element != t->shape->type) {
        held->narrow = held->vector;
        held->vector = form_let(t->f, "v", form_convert(t->w->vector, held->narrow));
    }
    return held->vector;
}

static product times(product left, product right)
{
    return left.whole ? (product){MUL(left.whole, right.whole), left.whole, right.whole} : right;
}

/* Factors that vary alike are multiplied first, so that their product serves a whole row or column. */
product tile_product(tile *t, const factor_list *factors, place at)
{
    product made = {0};
    for (int variation = 0; variation < 4; variation++) {
        product alike = {0};
        for (int f = 0; f < factors->count; f++) {
            const int o = factors->operations[f];
            if (2 * tile_varies(t, o, BUNDLE_ROW) + tile_varies(t, o, BUNDLE_COLUMN) == variation)
                alike = times(alike, (product){.whole = tile_evaluate(t, o, at)});
        }
        made = alike.whole ? times(made, alike) : made;
    }
    return made.whole ? made : (product){.whole = form_constant(t->f, t->w->vector, 1)};
}
