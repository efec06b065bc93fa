#include "ad/window_rule.h"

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

/* Adds the window of `d` to the increments. */
static bool add_read(const sweep *s, const call *c, const sensitivity *d, increments *sum)
{
    const value *whole = sensitivity_store(s, d, whole_of(c), "whole");
    sensitivity window = {.stored = sensitivity_new_value(s, window_of(c)->array, "part")};
    if (!whole || !window.stored)
        return false;
    emit(s, c, window.stored, whole, NULL);
    return increments_add_whole(s, sum, &window, window_of(c));
}

/* Adds `outside`, with `inside` in its window, to the increments. */
static bool add_write(const sweep *s, const call *c, const sensitivity *outside, const sensitivity *inside,
                      increments *sum)
{
    const value *whole = sensitivity_store(s, outside, whole_of(c), "whole");
    const value *window = whole ? sensitivity_store(s, inside, window_of(c), "part") : NULL;
    if (!window)
        return false;
    sensitivity written = {.stored = expansion_new_value(s->expansion, whole->array)};
    emit(s, c, written.stored, whole, window);
    return increments_add_whole(s, sum, &written, whole_of(c));
}

bool window_tangent(const sweep *s, const call *c, sensitivity *const *sources, increments *sum)
{
    return c->kind == CALL_READ_WINDOW ? add_read(s, c, sources[0], sum) : add_write(s, c, sources[0], sources[1], sum);
}

bool window_adjoint(const sweep *s, const call *c, const sensitivity *of_result, const value *v, increments *sum)
{
    if (c->kind == CALL_READ_WINDOW)
        return v != whole_of(c) || add_write(s, c, &zero, of_result, sum);
    if (v == window_of(c))
        return add_read(s, c, of_result, sum);
    return v != c->arguments[0].value || add_write(s, c, of_result, &zero, sum);
}
