#include "loopnest/signs.h"

#include "loopnest/draft.h"
#include "loopnest/operations.h"

#include <math.h>

enum { MAX_DEPTH = 12 }; /* which also limits the work on shared parts */

static bool is_signless(const nest *n, const bool *signless, const expr *e, int depth)
{
    if (e->kind == EXPR_READ) {
        const value *v = n->references[e->reference].value;
        return signless[v->id] && !(v->array->pad < 0);
    }
    if (e->kind == EXPR_NUMBER)
        return e->number >= 0;
    if (expr_has(e->kind, OP_NONNEGATIVE))
        return true;
    if (expr_operand_count(e->kind) < 2 || e->kind == EXPR_SUBTRACT || depth == MAX_DEPTH)
        return false;
    const expr *y = e->operand[1];
    const bool first = is_signless(n, signless, e->operand[0], depth + 1);
    if (e->kind == EXPR_POWER)
        return first || (y->kind == EXPR_NUMBER && fmod(y->number, 2) == 0);
    if (e->kind == EXPR_ATAN2) /* of -0 it can be -pi */
        return false;
    const bool second = is_signless(n, signless, y, depth + 1);
    return e->kind == EXPR_MAX ? first || second : second && (first || e->kind == EXPR_WHEN);
}

bool signs_body_is_signless(const nest *n, const bool *signless)
{
    return is_signless(n, signless, n->body, 0);
}

/* A max leaves -inf where it has no points. */
bool signs_result_is_signless(const nest *n, const bool *signless)
{
    if (!signs_body_is_signless(n, signless))
        return false;
    if (n->reduce == REDUCE_MAX && !n->constraint_count && !n->stored_count &&
        reference_covers_array(&n->references[0], n) && nest_box_points(n) > 0)
        return true;
    return n->base ? signless[n->base->id] && n->accumulates : n->reduce != REDUCE_MAX;
}
