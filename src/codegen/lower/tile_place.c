/* The places of a register tile: their addresses, and the lanes that lie inside the arrays and constraints. */
#include "codegen/lower/tile.h"

int tile_place_count(const tile *t)
{
    return t->rows * t->columns * t->plan->unroll;
}

place tile_place_at(const tile *t, int number)
{
    int unroll = t->plan->unroll;
    return (place){number / unroll / t->columns, number / unroll % t->columns, number % unroll};
}

int tile_place_number(const tile *t, place at)
{
    return (at.row * t->columns + at.column) * t->plan->unroll + at.unroll;
}

int64_t tile_point_of(const tile *t, bundle_kind side, place at)
{
    return side == BUNDLE_ROW ? at.row : at.column * t->column_width;
}

/* The entry of a bundle's table that gives a form's value at a place. */
static int entry_at(const tile *t, bundle_kind kind, int form, place at)
{
    const bool is_side = kind == BUNDLE_ROW || kind == BUNDLE_COLUMN;
    return is_side && table_has_form(t->plan, kind, form)
               ? (int)(tile_point_of(t, kind, at) / t->plan->bundles[kind].chunk)
               : 0;
}

/* What the tables add to a form at a place; then what the place and the step add to that. */
static form_value table_part(const tile *t, int form, place at)
{
    form_value sum = form_index(t->f, 0);
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++)
        if (table_has_form(t->plan, kind, form))
            sum = ADD(sum, entry_form(AT(t->w->tables[kind], entry_at(t, kind, form, at)), form));
    return sum;
}

static form_value place_part(const tile *t, form_term term, place at)
{
    int64_t steps[BUNDLE_COUNT] = {[BUNDLE_SUM] = (int64_t)at.unroll * t->step_width};
    for (bundle_kind side = BUNDLE_ROW; side <= BUNDLE_COLUMN; side++)
        steps[side] = tile_point_of(t, side, at) % t->plan->bundles[side].chunk;
    return lower_constant(t->w, term, steps);
}

static form_value local_part(const tile *t, form_term term, place at)
{
    form_value constant = place_part(t, term, at);
    if (!kernel_stride(t->plan, BUNDLE_SUM, term.form))
        return constant;
    return ADD(MUL(t->k, lower_stride(t->w, BUNDLE_SUM, term.form)), constant);
}

form_value tile_value_at(const tile *t, form_term term, place at)
{
    return ADD(table_part(t, term.form, at), local_part(t, term, at));
}

form_value tile_holds(const tile *t, const condition *c, place at)
{
    return lower_holds(tile_value_at(t, (form_term){.form = c->form}, at), c);
}

/* Places with the same entries share a pointer. */
static form_value *pointer_at(const tile *t, int operand, place at)
{
    const int form = t->shape->operands[operand].offset.form;
    const place entries = {entry_at(t, BUNDLE_ROW, form, at), entry_at(t, BUNDLE_COLUMN, form, at), 0};
    return &t->pointers[operand * tile_place_count(t) + tile_place_number(t, entries)];
}

/* Given a stride that it does not know, GCC keeps an address for each row and each step of an unrolled loop, and runs
 * out of registers. One pointer that it cannot see through costs an addition a step. Tests may pass over steps. */
static bool walks(const tile *t, int form)
{
    return lower_stride(t->w, BUNDLE_SUM, form)->op != FORM_INTEGER && !t->tests.count;
}

void tile_declare_pointers(tile *t)
{
    t->walkers = ARENA_NEW(t->w->arena, form_value, t->shape->operand_count);
    t->pointers = ARENA_NEW(t->w->arena, form_value, t->shape->operand_count * tile_place_count(t));
    for (int operand = 1; operand < t->shape->operand_count; operand++) {
        const kernel_operand *o = &t->shape->operands[operand];
        if (kernel_packs(t->plan, operand) != BUNDLE_COUNT)
            continue;
        const int form = o->offset.form;
        form_value buffer = t->w->buffers[o->buffer];
        if (walks(t, form))
            t->walkers[operand] = form_variable(t->f, "p", ADD(buffer, table_part(t, form, (place){0, 0, 0})));
        for (int number = 0; number < tile_place_count(t); number++) {
            const place at = tile_place_at(t, number);
            form_value *pointer = pointer_at(t, operand, at);
            if (!*pointer && t->walkers[operand])
                *pointer = form_let(t->f, "apart", SUB(table_part(t, form, at), table_part(t, form, (place){0, 0, 0})));
            else if (!*pointer)
                *pointer = form_let(t->f, "p", ADD(buffer, table_part(t, form, at)));
        }
    }
}

void tile_advance(const tile *t, int64_t points)
{
    INCREASE(t->k, points);
    for (int operand = 1; operand < t->shape->operand_count; operand++)
        if (t->walkers[operand]) {
            INCREASE(t->walkers[operand],
                     MUL(lower_stride(t->w, BUNDLE_SUM, t->shape->operands[operand].offset.form), points));
            form_forget(t->walkers[operand]);
        }
}

form_value tile_address(const tile *t, int operand, place at)
{
    const kernel_operand *o = &t->shape->operands[operand];
    if (operand && t->stage < STAGE_STORE && t->walkers[operand])
        return ADD(t->walkers[operand], ADD(*pointer_at(t, operand, at), place_part(t, o->offset, at)));
    if (operand && t->stage < STAGE_STORE)
        return ADD(*pointer_at(t, operand, at), local_part(t, o->offset, at));
    form_value buffer = operand ? t->w->buffers[o->buffer] : t->w->out;
    return ADD(ADD(buffer, table_part(t, o->offset.form, at)), local_part(t, o->offset, at));
}

form_value tile_lanes_in_range(const tile *t, place at)
{
    const kernel_plan *k = t->plan;
    if (k->vector == BUNDLE_SUM) {
        if (t->stage != STAGE_CHECKED)
            return NULL;
        return SPAN(0, MIN_OF(SUB(SUB(t->steps, t->k), (int64_t)at.unroll * k->lanes), k->lanes));
    }
    if (k->bundles[BUNDLE_COLUMN].entries > 1) {
        if (t->has_whole_vectors || kernel_inner_is_multiple(k, BUNDLE_COLUMN, k->lanes))
            return NULL;
        return SPAN(0, entry_count(AT(t->w->tables[BUNDLE_COLUMN], at.column)));
    }
    if (t->is_masked && at.column == t->columns - 1)
        return t->last_lanes;
    const int left = t->column_points - at.column * k->lanes;
    return left < k->lanes ? SPAN(0, form_index(t->f, left)) : NULL;
}

form_value tile_lane_count(const tile *t, place at)
{
    form_value mask = tile_lanes_in_range(t, at);
    return mask ? form_span_end(mask) : form_index(t->f, t->plan->lanes);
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
    const kernel_shape *s = t->shape;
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

form_value tile_folded_value_at(const tile *t, form_term term, place at)
{
    const interval known = reach_at(t, term.form, at, 1);
    return known.low == known.high ? ADD(lower_constant(t->w, term, NULL), known.low) : tile_value_at(t, term, at);
}

bool tile_may_fail(const tile *t, condition *c, place at)
{
    interval reach = reach_at(t, c->form, at, t->plan->lanes);
    c->low = reach.low >= c->low ? -NO_LIMIT : c->low;
    c->high = reach.high <= c->high ? NO_LIMIT : c->high;
    return c->low != -NO_LIMIT || c->high != NO_LIMIT;
}

form_value tile_clipped(const tile *t, form_value mask, const condition *c, place at)
{
    condition open = *c;
    if (!tile_may_fail(t, &open, at))
        return mask;

    form_value first = tile_folded_value_at(t, (form_term){.form = c->form}, at);
    return lower_clip(mask ? mask : SPAN(0, form_index(t->f, t->plan->lanes)), first,
                      kernel_stride(t->plan, t->plan->vector, c->form), &open);
}

form_value tile_extreme(const tile *t, int form, bool greatest)
{
    form_value total = entry_form(AT(t->w->tables[BUNDLE_BATCH], 0), form);
    for (bundle_kind side = BUNDLE_ROW; side <= BUNDLE_COLUMN; side++) {
        if (!table_has_form(t->plan, side, form))
            continue;
        const bundle *b = &t->plan->bundles[side];
        const int64_t points = side == BUNDLE_ROW ? t->rows : t->column_points;
        const int64_t longest = t->shape->tiling->generic ? b->chunk : min64(b->chunk, b->inner);
        const int64_t reach = (min64(points, longest) - 1) * kernel_stride(t->plan, side, form);

        form_value best = entry_form(AT(t->w->tables[side], 0), form);
        for (int entry = 1; entry < ceil_div(points, b->chunk); entry++)
            best = BINARY(greatest ? FORM_MAX : FORM_MIN, best, entry_form(AT(t->w->tables[side], entry), form));
        total = ADD(ADD(total, best), greatest ? max64(reach, 0) : min64(reach, 0));
    }
    return total;
}
