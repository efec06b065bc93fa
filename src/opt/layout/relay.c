#include "opt/layout/relay.h"

#include "base/integer.h"
#include "loopnest/draft.h"
#include "loopnest/support.h"
#include "tiler/kernel/kernel_choice.h"

#include <math.h>

bool relay_is_possible(const nest *n, int r)
{
    const reference *read = &n->references[r];
    const array *of = read->value->array;
    return !n->constraint_count && !nest_is_sparse(n) && !of->symmetry && nest_box_points(n) > 0 &&
           nest_box_points(n) < NEST_MAX_MAGNITUDE && reference_leaving_axis(read, n) < 0 &&
           loops_extent(reference_loops(read), n) <= (double)array_elements(of);
}

int relay_contiguous_loop(const nest *n, int r)
{
    const affine offset = reference_offset(&n->references[r]);
    for (int l = 0; l < n->loop_count; l++)
        if (offset.coefficient[l] == 1 && n->loops[l].extent > 1)
            return l;
    return -1;
}

/* The loop's stride in the first other reference that has it, with the result last. */
static int64_t stride_beside(const nest *n, int r, int l)
{
    for (int k = 1; k <= n->reference_count; k++) {
        const int other = k % n->reference_count;
        const int64_t stride = other == r ? 0 : abs64(reference_offset(&n->references[other]).coefficient[l]);
        if (stride)
            return stride;
    }
    return INT64_MAX;
}

static int add_by_strides(const nest *n, int r, loop_set loops, int *order, int count)
{
    const int first = count;
    for (int l = 0; l < n->loop_count; l++) {
        if (!(loops & LOOP_BIT(l)))
            continue;
        int at = count++;
        for (; at > first && stride_beside(n, r, order[at - 1]) < stride_beside(n, r, l); at--)
            order[at] = order[at - 1];
        order[at] = l;
    }
    return count;
}

static bool lies_in_order(const nest *n, int r, int count, const int *order)
{
    const affine offset = reference_offset(&n->references[r]);
    int64_t stride = 1;
    for (int axis = count - 1; axis >= 0; axis--) {
        const int64_t extent = n->loops[order[axis]].extent;
        if (extent > 1 && offset.coefficient[order[axis]] != stride)
            return false;
        stride *= extent;
    }
    return true;
}

nest *relay_operand(builder *b, const nest *n, int r, loop_set outer, int inner_count, const int *inner,
                    const char *suffix)
{
    arena *a = b->arena;
    const reference *read = &n->references[r];
    loop_set rest = reference_loops(read);
    for (int k = 0; k < inner_count; k++)
        rest &= ~LOOP_BIT(inner[k]);
    int order[NEST_MAX_LOOPS], count = add_by_strides(n, r, rest & outer, order, 0);
    count = add_by_strides(n, r, rest & ~outer, order, count);
    for (int k = 0; k < inner_count; k++)
        order[count++] = inner[k];
    if (lies_in_order(n, r, count, order))
        return (nest *)n;

    int64_t *shape = ARENA_NEW(a, int64_t, count);
    affine *subscripts = ARENA_NEW(a, affine, count);
    for (int axis = 0; axis < count; axis++) {
        shape[axis] = n->loops[order[axis]].extent;
        subscripts[axis] = affine_of_loop(order[axis]);
    }
    const array *of = read->value->array, model = {.rank = count, .shape = shape, .type = of->type};
    const reference copy = {.value = builder_new_temporary(b, &model, arena_format(a, "%s_%s", of->name, suffix)),
                            .subscripts = subscripts};

    nest *draft = draft_of_nest(a, n), *reader = nest_copy(a, n);
    nest *copying = draft_finish(a, draft, copy, expr_read(a, r), 0, NULL);
    copying->name = copy.value->array->name;
    copying->lays_out = true;
    builder_add(b, statement_of_nest(copying));
    reader->references[r] = copy;
    return reader;
}

double relay_modelled_seconds(const nest *n, const machine *m, int threads)
{
    arena scratch = {0};
    nest_plan plan;
    const bool planned = nest_plan_make(&scratch, n, m, threads, kernel_choose_first, &plan);
    double seconds = planned ? 0 : INFINITY;
    for (int k = 0; planned && k < plan.kernel_count; k++)
        seconds += kernel_modelled_seconds(plan.kernels[k]);
    arena_free(&scratch);
    return seconds;
}
