#include "opt/layout/long_runs.h"

#include "loopnest/builder.h"
#include "loopnest/def_use.h"
#include "loopnest/draft.h"
#include "loopnest/support.h"
#include "opt/stages.h"

/* Gives the old axis for each new one. False if that changes nothing, or would change the axis that vectors lie along.
 */
static bool order_axes(const nest *n, const reference *read, int *order)
{
    const loop_set kept = reference_loops(&n->references[0]);
    const int rank = read->value->array->rank;
    int count = 0;
    bool moves = false;
    for (int is_summed = 0; is_summed < 2; is_summed++)
        for (int axis = 0; axis < rank; axis++)
            if (((affine_loops(&read->subscripts[axis]) & ~kept) != 0) == is_summed) {
                moves |= axis != count;
                order[count++] = axis;
            }
    return moves && order[rank - 1] == rank - 1 && reference_fills_array(read, n);
}

static void move_axes(arena *a, statement *s, int r, const value *moved, const int *order)
{
    const nest *before = s->nest;
    s->nest = nest_copy(a, before);
    s->nest->references[r].value = moved;
    for (int axis = 0; axis < moved->array->rank; axis++)
        s->nest->references[r].subscripts[axis] = before->references[r].subscripts[order[axis]];
}

const program *long_runs_apply(arena *a, const program *p, const bool *constant_inputs)
{
    arena scratch = {0};
    const bool *constant = stages_early_values(&scratch, p, constant_inputs);
    const def_use uses = def_use_of_block(&scratch, p, NULL, p->body);
    statement *statements = ARENA_COPY(&scratch, p->body.statements, p->body.count);
    builder b = builder_start(a, p);
    for (int place = 0; place < p->body.count; place++) {
        const nest *n = def_use_nest(&uses, place);
        if (!n || n->reference_count != 3 || nest_is_sparse(n) ||
            constant[n->references[1].value->id] == constant[n->references[2].value->id])
            continue;

        const int r = 1 + constant[n->references[1].value->id];
        const value *v = n->references[r].value;
        const value_use *use = def_use_find(&uses, v);
        int order[ARRAY_MAX_RANK];
        if (!use->nest || use->nest->base || nest_is_sparse(use->nest) || !value_use_is_single(use) || n->base == v ||
            v->array->symmetry || !order_axes(n, &n->references[r], order))
            continue;

        int64_t *shape = ARENA_NEW(a, int64_t, v->array->rank);
        for (int axis = 0; axis < v->array->rank; axis++)
            shape[axis] = v->array->shape[order[axis]];
        array *of = ARENA_COPY(a, v->array, 1);
        of->shape = shape;
        const value *moved = builder_new_value(&b, of);
        move_axes(a, &statements[use->maker], 0, moved, order);
        move_axes(a, &statements[place], r, moved, order);
    }

    for (int place = 0; place < p->body.count; place++)
        builder_add(&b, statements[place]);
    arena_free(&scratch);
    return b.program;
}
