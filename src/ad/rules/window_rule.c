#include "ad/rules/window_rule.h"
#include "ad/rules/picking_rule.h"

static const sensitivity zero = {0};

static const value *whole_of(const call *c)
{
    return c->kind == CALL_READ_WINDOW ? c->arguments[0].value : c->results[0].value;
}

static const value *window_of(const call *c)
{
    return c->kind == CALL_READ_WINDOW ? c->results[0].value : c->arguments[1].value;
}

/* Adds a call at the same place in the array as `model`. Given a window, it writes that; else it reads. */
static void emit(const sweep *s, const call *model, const value *result, const value *whole, const value *window)
{
    arena *a = s->expansion->arena;
    call *c = ARENA_NEW(a, call, 1);
    *c = (call){
        .kind = window ? CALL_WRITE_WINDOW : CALL_READ_WINDOW, .name = result->array->name, .at = s->expansion->at};
    ARENA_PUSH(a, c->results, c->result_count)->value = result;
    ARENA_PUSH(a, c->arguments, c->argument_count)->value = whole;
    if (window)
        ARENA_PUSH(a, c->arguments, c->argument_count)->value = window;
    for (int k = model->kind == CALL_READ_WINDOW ? 1 : 2; k < model->argument_count; k++)
        *ARENA_PUSH(a, c->arguments, c->argument_count) = model->arguments[k];
    int rank = whole_of(model)->array->rank;
    affine *corner = ARENA_NEW(a, affine, whole->array->rank);
    for (int axis = 0; axis < rank; axis++)
        corner[(s->forward ? 0 : whole->array->rank - rank) + axis] = model->corner[axis];
    c->corner = corner;
    expansion_add_call(s->expansion, c);
}

/* These two take the whole array as it is where they can, so that a pass costs no more than its windows. */
static const value *read_window(const sweep *s, const call *c, const sensitivity *d)
{
    const value *whole = sensitivity_in_array(s, d, whole_of(c), "whole");
    const value *window = whole ? sensitivity_new_value(s, window_of(c)->array, "part") : NULL;
    if (window)
        emit(s, c, window, whole, NULL);
    return window;
}

static const value *write_window(const sweep *s, const call *c, const sensitivity *outside, const sensitivity *inside)
{
    const value *whole = sensitivity_in_array(s, outside, whole_of(c), "whole");
    const value *window = whole ? sensitivity_in_array(s, inside, window_of(c), "part") : NULL;
    const array *holder = window ? sensitivity_holder(s, whole, whole_of(c)) : NULL;
    if (!holder)
        return NULL;
    const value *written = expansion_new_value(s->expansion, holder);
    emit(s, c, written, whole, window);
    return written;
}

static bool add(const sweep *s, increments *sum, const value *stored, const value *v)
{
    return stored && increments_add_whole(s, sum, &(sensitivity){.stored = stored}, v);
}

bool window_tangent(const sweep *s, const call *c, sensitivity *const *sources, increments *sum)
{
    return c->kind == CALL_READ_WINDOW ? add(s, sum, read_window(s, c, sources[0]), window_of(c))
                                       : add(s, sum, write_window(s, c, sources[0], sources[1]), whole_of(c));
}

bool window_adjoint(const sweep *s, const call *c, sensitivity *of_result, const value *v, increments *sum)
{
    if (c->kind == CALL_READ_WINDOW) {
        if (v == whole_of(c))
            *ARENA_PUSH(s->expansion->arena, sum->parts, sum->part_count) = (window_increment){c, *of_result};
        return true;
    }
    if (!of_result->per_point) /* first, so that the window can then be cleared in place */
        of_result->per_point = read_window(s, c, of_result);
    if (!of_result->per_point || v == window_of(c))
        return add(s, sum, of_result->per_point, v);
    return v != c->arguments[0].value || add(s, sum, write_window(s, c, of_result, &zero), v);
}

bool window_add_parts(const sweep *s, const increments *sum, const value *v, sensitivity *total)
{
    sweep inner = *s;
    inner.result = NULL;
    for (const window_increment *part = sum->parts; part < sum->parts + sum->part_count; part++) {
        if (call_picks(part->read)) {
            const bool is_last = part == sum->parts + sum->part_count - 1 && sensitivity_goes_to_result(s, v);
            if (!picking_add_part(s, part, is_last ? s->result : NULL, total))
                return false;
            continue;
        }
        const value *window = window_of(part->read), *whole = sensitivity_in_array(s, total, v, "whole");
        const sensitivity before = {.stored = whole};
        increments both = {0};
        if (!whole || !add(s, &both, read_window(s, part->read, &before), window) ||
            !increments_add_whole(s, &both, &part->adjoint, window))
            return false;
        const sensitivity inside = increments_total(&inner, &both, window);
        *total = (sensitivity){.stored = write_window(s, part->read, &before, &inside)};
        if (!total->stored)
            return false;
    }
    return true;
}
