#include "ad/rules/difference.h"

static const reference *side_of(const nest *n, const tape *t, int k, int side)
{
    const operation *read = &t->operations[t->operations[k].operand[side]];
    return read->kind == EXPR_READ ? &n->references[read->reference] : NULL;
}

/* The one axis on which the two reads have other loops, or -1. Those of a stencil have the same, and never meet. */
static int differing_axis(const reference *x, const reference *y)
{
    int found = -1;
    for (int axis = 0; axis < x->value->array->rank; axis++) {
        if (affine_equal(&x->subscripts[axis], &y->subscripts[axis]))
            continue;
        if (found >= 0 || affine_loops(&x->subscripts[axis]) == affine_loops(&y->subscripts[axis]))
            return -1;
        found = axis;
    }
    return found;
}

bool difference_is_at(const nest *n, const tape *t, int k)
{
    if (t->operations[k].kind != EXPR_SUBTRACT || !(t->operations[k].loops & ~reference_loops(&n->references[0])))
        return false;
    const reference *x = side_of(n, t, k, 0), *y = side_of(n, t, k, 1);
    return x && y && x->value == y->value && differing_axis(x, y) >= 0;
}

const tape *difference_cut(arena *a, const nest *n, const tape *t)
{
    tape *cut = NULL;
    for (int k = 0; k < t->count; k++) {
        if (!difference_is_at(n, t, k))
            continue;
        if (!cut) {
            cut = ARENA_COPY(a, t, 1);
            cut->operations = ARENA_COPY(a, t->operations, t->count);
        }
        cut->operations[k] =
            (operation){.kind = EXPR_READ, .reference = n->reference_count, .loops = t->operations[k].loops};
    }
    return cut ? cut : t;
}

const expr *difference_apart(arena *a, const nest *n, const tape *t, int k)
{
    const reference *x = side_of(n, t, k, 0), *y = side_of(n, t, k, 1);
    const int axis = differing_axis(x, y);
    return expr_binary(a, EXPR_NOT_EQUAL, expr_index(a, &x->subscripts[axis]), expr_index(a, &y->subscripts[axis]));
}
