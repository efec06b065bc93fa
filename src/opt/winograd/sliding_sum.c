#include "opt/winograd/sliding_sum.h"

#include "base/integer.h"
#include "loopnest/draft.h"
#include "loopnest/support.h"

enum { LOOPS_FOR_AN_AXIS = 6 }; /* that the transforms add to a draft */

reference reference_with(arena *a, reference r, int l, const affine *form)
{
    const int rank = r.value->array->rank;
    r.subscripts = ARENA_COPY(a, r.subscripts, rank);
    for (affine *subscript = r.subscripts; subscript < r.subscripts + rank; subscript++) {
        const int64_t times = subscript->coefficient[l];
        subscript->coefficient[l] = 0;
        affine_add_multiple(subscript, times, form);
    }
    return r;
}

static bool is_product_of_two(const nest *n)
{
    const expr *body = n->body;
    if (n->reduce != REDUCE_SUM || n->constraint_count || n->reference_count != SLIDING_REFERENCES ||
        body->kind != EXPR_MULTIPLY || body->operand[0]->kind != EXPR_READ || body->operand[1]->kind != EXPR_READ ||
        body->operand[0]->reference == body->operand[1]->reference || nest_is_sparse(n) || nest_box_points(n) == 0 ||
        n->loop_count + SLIDING_MAX_AXES * LOOPS_FOR_AN_AXIS > NEST_MAX_LOOPS)
        return false;

    const dtype type = nest_compute_type(n);
    loop_set used = 0;
    for (int r = 0; r < SLIDING_REFERENCES; r++) {
        const array *of = n->references[r].value->array;
        if (of->type != type || !dtype_is_plain(type) || of->symmetry || (of->padded && of->pad != 0))
            return false;
        used |= reference_loops(&n->references[r]);
    }
    for (int l = 0; l < n->loop_count; l++)
        if (n->loops[l].extent > 1 && !(used & LOOP_BIT(l)))
            return false;
    return true;
}

/* How many of the reference's subscripts have the loop. */
static int mentions(const reference *r, int l)
{
    int count = 0;
    for (int axis = 0; axis < r->value->array->rank; axis++)
        count += r->subscripts[axis].coefficient[l] != 0;
    return count;
}

/* The one reference besides the sliding one that has the loop, in a subscript without any other; else -1. */
static int other_user(const nest *n, int sliding, int l)
{
    const int first = (sliding + 1) % SLIDING_REFERENCES, second = (sliding + 2) % SLIDING_REFERENCES;
    if (mentions(&n->references[sliding], l) != 1 ||
        mentions(&n->references[first], l) + mentions(&n->references[second], l) != 1)
        return -1;

    const int user = mentions(&n->references[first], l) ? first : second;
    const reference *r = &n->references[user];
    for (int axis = 0; axis < r->value->array->rank; axis++)
        if (affine_loops(&r->subscripts[axis]) == LOOP_BIT(l))
            return user;
    return -1;
}

static void reverse_loop(arena *a, nest *draft, int l)
{
    affine reversed = {.constant = draft->loops[l].extent - 1};
    reversed.coefficient[l] = -1;
    for (int r = 0; r < SLIDING_REFERENCES; r++)
        draft->references[r] = reference_with(a, draft->references[r], l, &reversed);
}

/* Gives the sliding reference a loop of its own in place of the sum of the two, which may start later than 0. */
static int own_loop(arena *a, nest *draft, int sliding, const sliding_axis *axis, interval sums)
{
    const int l = draft->loop_count++;
    draft->loops[l] = (loop){"slid", sums.high - sums.low + 1};
    affine own = affine_of_loop(l);
    own.constant = sums.low;
    reference *r = &draft->references[sliding];
    *r = reference_with(a, reference_with(a, *r, axis->loop[ROLE_SHORT], &(affine){0}), axis->loop[ROLE_LONG], &own);
    return l;
}

/* out[p + r] += y[p] * w[r] is out[o] = y[o - r] * w[r]. So with the taps reversed, y is the one that slides. Only the
 * elements inside the result are made. */
static bool gather(arena *a, nest *draft, int subscript, interval sums, sliding_axis *axis)
{
    const reference *left = &draft->references[0];
    const int64_t constant = left->subscripts[subscript].constant;
    sums =
        (interval){max64(sums.low, -constant), min64(sums.high, left->value->array->shape[subscript] - 1 - constant)};
    if (sums.low > sums.high)
        return false;

    const int scattered = axis->loop[ROLE_LONG], taps = axis->loop[ROLE_SHORT];
    axis->loop[ROLE_LONG] = own_loop(a, draft, 0, axis, sums);
    axis->loop[ROLE_SLIDING] = scattered;
    axis->shift = sums.low - (draft->loops[taps].extent - 1);
    reverse_loop(a, draft, taps);
    for (int r = 0; r < SLIDING_REFERENCES; r++)
        if (axis->role[r] != ROLE_SHORT)
            axis->role[r] = r ? ROLE_SLIDING : ROLE_LONG;
    return true;
}

static bool take_axis(arena *a, nest *draft, int sliding, int subscript, int max_taps, sliding_axis *axis)
{
    const affine f = draft->references[sliding].subscripts[subscript];
    const loop_set loops = affine_loops(&f);
    if (__builtin_popcount(loops) != 2)
        return false;
    const int first = __builtin_ctz(loops), second = 31 - __builtin_clz(loops);
    const bool first_is_short = draft->loops[first].extent < draft->loops[second].extent;
    const int taps = first_is_short ? first : second, along = first_is_short ? second : first;
    const int short_user = other_user(draft, sliding, taps), long_user = other_user(draft, sliding, along);
    if (f.coefficient[along] != 1 || abs64(f.coefficient[taps]) != 1 || draft->loops[taps].extent < 2 ||
        draft->loops[taps].extent > max_taps || short_user < 0 || long_user < 0 || short_user == long_user)
        return false;

    if (f.coefficient[taps] < 0)
        reverse_loop(a, draft, taps);
    *axis = (sliding_axis){.loop = {[ROLE_LONG] = along, [ROLE_SHORT] = taps}};
    axis->role[sliding] = ROLE_SLIDING;
    axis->role[short_user] = ROLE_SHORT;
    axis->role[long_user] = ROLE_LONG;

    const interval sums = {0, draft->loops[along].extent + draft->loops[taps].extent - 2};
    if (sliding == 0)
        return gather(a, draft, subscript, sums, axis);
    axis->loop[ROLE_SLIDING] = own_loop(a, draft, sliding, axis, sums);
    return true;
}

bool sliding_sum_find(arena *a, const nest *n, int max_taps, sliding_sum *found)
{
    if (!is_product_of_two(n))
        return false;
    *found = (sliding_sum){.draft = draft_of_nest(a, n)};
    for (int r = 0; r < SLIDING_REFERENCES; r++)
        for (int subscript = 0; subscript < n->references[r].value->array->rank; subscript++)
            if (found->axis_count < SLIDING_MAX_AXES)
                found->axis_count +=
                    take_axis(a, found->draft, r, subscript, max_taps, &found->axes[found->axis_count]);
    return found->axis_count > 0;
}
