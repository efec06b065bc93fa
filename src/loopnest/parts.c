#include "loopnest/parts.h"

static bool fits(const expr *e, int *nodes_left)
{
    bool small = --*nodes_left >= 0;
    for (int side = 0; small && side < expr_operand_count(e->kind); side++)
        small = fits(e->operand[side], nodes_left);
    return small;
}

bool expr_is_small(const expr *e, int most_nodes)
{
    return fits(e, &most_nodes);
}

loop_set expr_loops(const nest *n, const expr *e)
{
    if (e->kind == EXPR_READ)
        return reference_loops(&n->references[e->reference]);
    loop_set loops = e->kind == EXPR_INDEX ? affine_loops(e->index) : 0;
    for (int side = 0; side < expr_operand_count(e->kind); side++)
        loops |= expr_loops(n, e->operand[side]);
    return loops;
}

nest *draft_within(arena *a, const nest *draft, loop_set loops)
{
    nest *within = ARENA_COPY(a, draft, 1);
    within->constraints = NULL;
    within->constraint_count = 0;
    for (int c = 0; c < draft->constraint_count; c++)
        if (!(affine_loops(&draft->constraints[c]) & ~loops))
            *ARENA_PUSH(a, within->constraints, within->constraint_count) = draft->constraints[c];
    return within;
}
