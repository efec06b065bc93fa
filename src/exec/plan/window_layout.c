#include "exec/plan/window_layout.h"

#include "exec/buffer.h"
#include "exec/runtime_window.h"

static const array *part_of(const call *c)
{
    return (c->kind == CALL_READ_WINDOW ? c->results[0] : c->arguments[1]).value->array;
}

int window_first_index(const call *c)
{
    return c->kind == CALL_READ_WINDOW ? 1 : 2;
}

static int axes_not_whole(const call *c)
{
    const array *whole = c->arguments[0].value->array;
    int rank = whole->rank;
    while (rank > 1 && whole->shape[rank - 1] == part_of(c)->shape[rank - 1] &&
           affine_equal(&c->corner[rank - 1], &(affine){0}))
        rank--;
    return rank;
}

const struct hbl_window *window_layout(arena *a, const call *c)
{
    const array *whole = c->arguments[0].value->array;
    struct hbl_window w = {
        axes_not_whole(c), c->argument_count - window_first_index(c), dtype_bytes(whole->type), 1, {0}, NULL};
    buffer_element(whole->type, whole->pad, w.pad);
    int64_t *list = ARENA_NEW(a, int64_t, w.rank * (3 + w.indices));
    w.axes = list;
    for (int axis = 0; axis < w.rank; axis++) {
        *list++ = whole->shape[axis];
        *list++ = part_of(c)->shape[axis];
        *list++ = c->corner[axis].constant;
        for (int k = 0; k < w.indices; k++)
            *list++ = c->corner[axis].coefficient[k];
    }
    for (int axis = w.rank; axis < whole->rank; axis++)
        w.cell *= whole->shape[axis];
    return ARENA_COPY(a, &w, 1);
}

affine window_offset(const call *c)
{
    const array *whole = c->arguments[0].value->array;
    uint64_t sums[NEST_MAX_LOOPS + 1] = {0}; /* that of an index with one value may wrap round */
    uint64_t stride = (uint64_t)dtype_bytes(whole->type);
    for (int axis = whole->rank - 1; axis >= 0; stride *= (uint64_t)whole->shape[axis--])
        for (int k = 0; k <= NEST_MAX_LOOPS; k++)
            sums[k] +=
                stride * (uint64_t)(k < NEST_MAX_LOOPS ? c->corner[axis].coefficient[k] : c->corner[axis].constant);

    affine offset = {.constant = (int64_t)sums[NEST_MAX_LOOPS]};
    for (int k = 0; k < NEST_MAX_LOOPS; k++)
        offset.coefficient[k] = (int64_t)sums[k];
    return offset;
}

bool window_is_stretch(const call *c)
{
    for (int axis = axes_not_whole(c) - 2; axis >= 0; axis--)
        if (part_of(c)->shape[axis] != 1)
            return false;
    return array_elements(part_of(c)) > 0;
}

static void read_indices(const call *c, void *const *arrays, int64_t *at)
{
    for (int k = window_first_index(c); k < c->argument_count; k++)
        *at++ = (int64_t)buffer_get(c->arguments[k].value->array->type, arrays[1 + k], 0);
}

void window_move(const call *c, const struct hbl_window *w, void *const *arrays)
{
    int64_t at[PROGRAM_MAX_DEPTH] = {0};
    read_indices(c, arrays, at);
    if (c->kind == CALL_READ_WINDOW)
        hbl_window_move(w, at, arrays[1], arrays[0], false, 0);
    else
        hbl_window_move(w, at, arrays[0], arrays[2], true, 0);
}

void *window_start(const call *c, const struct hbl_window *w, void *const *arrays)
{
    int64_t at[PROGRAM_MAX_DEPTH] = {0};
    read_indices(c, arrays, at);
    return hbl_window_start(w, at, arrays[1]);
}
