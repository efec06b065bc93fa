#include "exec/picking.h"

#include "base/half.h"
#include "exec/buffer.h"
#include "exec/runtime_picking.h"
#include "loopnest/call.h"

#include <assert.h>
#include <inttypes.h>

_Static_assert((int)HBL_I32 == (int)DTYPE_I32 && (int)HBL_BOOL == (int)DTYPE_BOOL,
               "the runtime numbers types as dtype does");

/* In elements, or 0 if the operand lacks the loop. */
static int64_t stride_along(const call_operand *operand, int l)
{
    int64_t stride = 1;
    for (int axis = operand->value->array->rank - 1; axis >= 0; stride *= operand->value->array->shape[axis--])
        if (operand->loops[axis] == l)
            return stride;
    return 0;
}

static int cell_rank(const call *c)
{
    const call_operand *whole = &c->arguments[0], *part = picking_part(c);
    loop_set varying = 0;
    for (int k = 0; k < picking_position_count(c); k++)
        varying |= call_operand_loops(&picking_positions(c)[k]);

    int rank = 0;
    for (int axis = whole->value->array->rank - 1, own = part->value->array->rank - 1;
         axis >= 0 && own >= 0 && whole->loops[axis] == part->loops[own] && !(varying & LOOP_BIT(part->loops[own]));
         axis--, own--)
        rank++;
    return rank;
}

static enum hbl_move move_of(const call *c)
{
    static const enum hbl_move moves[] = {
        [REDUCE_SUM] = HBL_ADD, [REDUCE_MAX] = HBL_MOST, [REDUCE_MIN] = HBL_LEAST, [REDUCE_PRODUCT] = HBL_MULTIPLY};
    if (c->kind == CALL_GATHER)
        return HBL_GATHER;
    return c->picking->is_distinct && !c->picking->accumulates ? HBL_PLACE : moves[c->picking->reduce];
}

/* The axis of the array that position k subscripts. */
static int picked_axis(const call *c, int k)
{
    int axis = 0;
    while (!(c->rows & LOOP_BIT(c->arguments[0].loops[axis])) || k--)
        axis++;
    return axis;
}

static int64_t number_count(const struct hbl_picking *p)
{
    return (int64_t)p->rank * (2 + p->positions) + 4 * (int64_t)p->positions;
}

/* A part that is one cell gets a loop of one point. */
const struct hbl_picking *picking_layout(arena *a, const call *c)
{
    const call_operand *whole = &c->arguments[0], *part = picking_part(c);
    const array *of = whole->value->array, *shape = part->value->array;
    const int loops = shape->rank - cell_rank(c);
    struct hbl_picking p = {.move = move_of(c),
                            .type = (enum hbl_stored)of->type,
                            .element_bytes = dtype_bytes(of->type),
                            .rank = loops ? loops : 1,
                            .positions = picking_position_count(c),
                            .clears = !c->picking->accumulates,
                            .skips = c->picking->skips,
                            .points = 1,
                            .cell = 1};
    for (int axis = 0; axis < shape->rank; axis++)
        *(axis < loops ? &p.points : &p.cell) *= shape->shape[axis];
    const int64_t unit = p.cell ? p.cell : 1;
    p.cells = array_elements(of) / unit;
    buffer_element(of->type, c->picking->pad, p.pad);

    int64_t *numbers = ARENA_NEW(a, int64_t, number_count(&p));
    p.numbers = numbers;
    numbers[0] = 1;
    for (int l = 0; l < loops; l++) {
        numbers[l] = shape->shape[l];
        numbers[p.rank + l] = stride_along(whole, part->loops[l]) / unit;
    }

    numbers += p.rank + p.rank;
    for (int k = 0; k < p.positions; k++, numbers += 4 + p.rank) {
        const call_operand *position = &picking_positions(c)[k];
        numbers[0] = dtype_bytes(position->value->array->type);
        numbers[1] = !(c->picking->unchecked >> k & 1);
        numbers[2] = of->shape[picked_axis(c, k)];
        numbers[3] = stride_along(whole, whole->loops[picked_axis(c, k)]) / unit;
        for (int l = 0; l < loops; l++)
            numbers[4 + l] = stride_along(position, part->loops[l]);
    }
    return ARENA_COPY(a, &p, 1);
}

/* "ids[3,1]", or "the subscript 'at + t' at t = 3" */
static void name_element(text *out, const call *c, int k, int64_t at)
{
    const call_operand *position = &picking_positions(c)[k];
    const array *of = position->value->array;
    const char *spelling = c->picking->spellings[k];
    text_add(out, spelling ? "the subscript '%s'" : "%s", spelling ? spelling : of->name);
    for (int axis = 0; axis < of->rank; axis++) {
        const int64_t stride = stride_along(position, position->loops[axis]);
        assert(stride > 0);
        const int64_t place = at / stride % of->shape[axis];
        if (spelling)
            text_add(out, "%s%s = %" PRId64, axis ? ", " : " at ", c->loops[position->loops[axis]].name, place);
        else
            text_add(out, "%s%" PRId64 "%s", axis ? "," : "[", place, axis == of->rank - 1 ? "]" : "");
    }
}

bool picking_refuse(const call *c, void *const *positions, hbltile_diag *diag)
{
    for (int k = 0; k < picking_position_count(c); k++) {
        const array *of = picking_positions(c)[k].value->array;
        const int64_t length = c->arguments[0].value->array->shape[picked_axis(c, k)];
        for (int64_t at = 0, count = array_elements(of); !(c->picking->unchecked >> k & 1) && at < count; at++) {
            const int64_t position = dtype_get_integer(of->type, positions[k], at);
            if ((position >= 0 && position < length) || (c->picking->skips && position == INT64_MIN))
                continue;
            arena scratch = {0};
            text element = {.arena = &scratch};
            name_element(&element, c, k, at);
            diag_set(diag, HBLTILE_INVALID, c->at,
                     "%.100s is %" PRId64 ", outside axis %d of '%.60s', whose length is %" PRId64
                     "; only an array with `pad` takes such a subscript",
                     text_string(&element), position, picked_axis(c, k) + 1, c->picking->array_name, length);
            arena_free(&scratch);
            return false;
        }
    }
    return DIAG_FAIL(diag, HBLTILE_INVALID, c->at, "a subscript of '%s' changed while it was read",
                     c->picking->array_name);
}

bool picking_run(const call *c, const struct hbl_picking *layout, void *const *arrays, int threads, hbltile_diag *diag)
{
    const int status = hbl_pick(layout, arrays, threads);
    if (status == HBL_NO_ROOM)
        return DIAG_FAIL(diag, HBLTILE_NO_MEMORY, c->at, "not enough memory to scatter into '%s'",
                         c->picking->array_name);
    return status == HBL_PICKED || picking_refuse(c, arrays + picking_first_position(c), diag);
}

void picking_describe(text *out, const call *c, const char *name)
{
    static const char *const runtime[] = {
#include "codegen/half_lines.h"
#include "exec/runtime_picking_lines.h"
        NULL};
    const bool has_runtime = strstr(text_string(out), "struct hbl_picking {");
    for (const char *const *line = runtime; !has_runtime && *line; line++)
        text_add(out, "%s\n", *line);

    const struct hbl_picking *p = picking_layout(out->arena, c);
    text_add(out,
             "static const struct hbl_picking %s = {%d, %d, %d, %d, %d, %d, %d, %" PRId64 ", %" PRId64 ", %" PRId64,
             name, p->move, p->type, p->element_bytes, p->rank, p->positions, p->clears, p->skips, p->points, p->cell,
             p->cells);
    for (int k = 0; k < p->element_bytes; k++)
        text_add(out, "%s%d", k ? ", " : ", {", p->pad[k]);
    for (int64_t k = 0; k < number_count(p); k++)
        text_add(out, "%s%" PRId64, k ? ", " : "}, (const int64_t[]){", p->numbers[k]);
    text_add(out, "}};\n");
}
