/* The nest's expression at the places of a thread's register tile: reads and arithmetic. */
#include "codegen/device/block.h"

form_value block_run_at(form_value address, int width)
{
    form_type type = address->type;
    if (width == 1)
        return AT(address, 0);
    type.lanes = width;
    type.length = 0;
    type.unaliased = false;
    return AT(form_convert(type, address), 0);
}

void block_load(const block_lowering *w, form_value address, int width, form_value inside, double fill,
                form_value *elements)
{
    form_value outside = form_constant(w->f, w->scalar, fill), vector = NULL;
    inside = form_let(w->f, "inside", inside);
    if (width > 1 && form_is(inside, true)) {
        vector = form_let(w->f, "run", block_run_at(address, width));
    } else if (width > 1) {
        vector = form_uninitialized(w->f, "run", form_vector(address->type.element, width));
        form_if(inside);
        SET(vector, block_run_at(address, width));
        form_end(w->f);
    }
    for (int lane = 0; lane < width; lane++) {
        form_value stored = vector ? AT(vector, lane) : AT(address, 0);
        elements[lane] = form_let(w->f, "v", CHOOSE(inside, form_convert(w->scalar, stored), outside));
    }
}

void block_store(form_value address, int width, const form_value *elements)
{
    if (width == 1) {
        form_store(address, elements[0]);
        return;
    }
    form_value vector = form_uninitialized(address->owner, "run", form_vector(address->type.element, width));
    for (int lane = 0; lane < width; lane++)
        SET(AT(vector, lane), form_convert(form_scalar(address->type.element), elements[lane]));
    SET(block_run_at(address, width), vector);
}

form_value block_address(const block_lowering *w, int operand, block_place at)
{
    const kernel_operand *o = &w->shape->operands[operand];
    const block_array *in = &w->arrays[o->buffer];
    return ADD(in->pointer, SUB(block_value_at(w, o->offset, at), in->corner));
}

form_value block_staged_address(const block_lowering *w, const staged_tile *t, form_value turn, form_value major,
                                form_value minor)
{
    form_value start = form_convert(form_in(SPACE_SHARED, form_pointer(w->scalar)), ADD(w->room, t->offset));
    return ADD(start, ADD(ADD(MUL(turn, t->elements), minor), MUL(major, t->stride)));
}

void block_start_values(block_lowering *w)
{
    w->held = ARENA_NEW(w->arena, form_value, w->shape->body.count * block_place_count(w));
}

static bool varies(const block_lowering *w, int o, bundle_kind kind)
{
    return w->shape->body.operations[o].loops & w->kernel->bundles[kind].set;
}

static form_value *held_at(const block_lowering *w, int o, block_place at)
{
    return &w->held[o * block_place_count(w) + block_place_number(w, at)];
}

static form_value within_tile(const block_lowering *w, bundle_kind kind, block_place at)
{
    const int run = w->plan.run[kind];
    if (kind == BUNDLE_SUM)
        return w->step;
    return ADD(block_run_start(w, kind, form_index(w->f, at.along[kind] / run)), at.along[kind] % run);
}

/* A map may overwrite what it reads, so there a point that is not valid must keep off the element of the one it copies.
 */
static form_value may_read(const block_lowering *w, const kernel_operand *read, block_place at)
{
    const bool may_be_output = !w->shape->sum_loops && read->offset.form == w->shape->operands[0].offset.form &&
                               read->offset.constant == w->shape->operands[0].offset.constant;
    form_value inside = block_holds(w, &read->guards, at);
    return may_be_output ? AND(block_is_valid(w, at), inside) : inside;
}

/* One load serves all the places of its run. */
static form_value read_value(const block_lowering *w, int o, block_place at)
{
    const int operand = w->shape->operand_of[o];
    const kernel_operand *read = &w->shape->operands[operand];
    if (read->buffer == 0)
        return w->finished[block_place_number(w, at)];

    const bool is_staged = block_stages_operand(&w->plan, operand);
    const staged_tile t = is_staged ? block_staged_tile(w->kernel, &w->plan, operand) : (staged_tile){0};
    const bundle_kind along = is_staged ? t.minor : w->plan.lanes;
    const int width =
        is_staged ? w->plan.run[along] : block_vector_width(w->kernel, operand, along, w->plan.run[along]);
    block_place first = at;
    first.along[along] -= at.along[along] % width;

    form_value elements[GPU_VECTOR_BYTES];
    if (is_staged)
        block_load(w,
                   block_staged_address(w, &t, w->turn, within_tile(w, t.major, first), within_tile(w, t.minor, first)),
                   width, form_truth(w->f, true), 0, elements);
    else
        block_load(w, block_address(w, operand, first), width, may_read(w, read, first), read->pad, elements);
    for (int lane = 0; lane < width; lane++, first.along[along]++)
        *held_at(w, o, first) = elements[lane];
    return elements[at.along[along] % width];
}

static form_value compute(block_lowering *w, int o, block_place at)
{
    const kernel_shape *s = w->shape;
    const operation *op = &s->body.operations[o];
    if (op->kind == EXPR_NUMBER)
        return form_constant(w->f, w->scalar, op->number);
    if (op->kind == EXPR_INDEX)
        return form_let(w->f, "v", form_convert(w->scalar, block_value_at(w, s->index_of[o], at)));
    if (op->kind == EXPR_READ)
        return read_value(w, o, at);

    form_value x = block_evaluate(w, op->operand[0], at);
    form_value y = expr_operand_count(op->kind) == 2 ? block_evaluate(w, op->operand[1], at) : NULL;
    form_value is_unpadded = form_truth(w->f, true);
    for (int f = 0; op->kind == EXPR_MULTIPLY && s->padded[o].masks && f < s->padded[o].count; f++)
        is_unpadded = AND(is_unpadded, block_holds(w, &s->operands[s->operand_of[s->padded[o].reads[f]]].guards, at));
    return form_let(w->f, "v", CHOOSE(is_unpadded, lower_operation(&s->body, op, x, y), 0));
}

form_value block_evaluate(block_lowering *w, int o, block_place at)
{
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++)
        at.along[kind] *= varies(w, o, kind);
    if (!*held_at(w, o, at)) {
        form_value computed = compute(w, o, at);
        *held_at(w, o, at) = computed;
    }
    return *held_at(w, o, at);
}

/* Factors that vary alike are multiplied first, so that their product serves a whole row or column. */
void block_product(block_lowering *w, const factor_list *factors, block_place at, form_value two[2])
{
    two[0] = two[1] = NULL;
    for (int variation = 0; variation < 4; variation++) {
        form_value alike = NULL;
        for (const int *o = factors->operations; o < factors->operations + factors->count; o++)
            if (2 * varies(w, *o, BUNDLE_ROW) + varies(w, *o, BUNDLE_COLUMN) == variation)
                alike = alike ? MUL(alike, block_evaluate(w, *o, at)) : block_evaluate(w, *o, at);
        if (alike && two[1])
            two[0] = MUL(two[0], two[1]);
        if (alike)
            two[two[0] != NULL] = alike;
    }
    two[0] = two[0] ? two[0] : form_constant(w->f, w->scalar, 1);
}
