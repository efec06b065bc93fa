#include "exec/reference/plain_order.h"

#include "base/integer.h"
#include "loopnest/counting/region.h"

#include <math.h>
#include <stdlib.h>

/* Grows with the distances that a step of the loop moves in the nest's arrays. */
static double stride_cost(const nest *n, int l)
{
    double cost = 0;
    for (int r = 0; r < n->reference_count; r++) {
        const array *a = n->references[r].value->array;
        double stride = 0;
        for (int axis = 0; axis < a->rank; axis++)
            stride = stride * (double)a->shape[axis] + (double)n->references[r].subscripts[axis].coefficient[l];
        cost += log2(1 + fabs(stride));
    }
    return cost;
}

schedule plain_order(arena *a, const nest *n)
{
    const double loop_overhead = 128; /* of starting the innermost loop, in units of stride_cost */
    double cost[NEST_MAX_LOOPS];
    schedule order = {.loop_count = n->loop_count, .loops = ARENA_NEW(a, schedule_loop, n->loop_count)};
    for (int l = 0; l < n->loop_count; l++) {
        double own = stride_cost(n, l) + loop_overhead / (double)max64(n->loops[l].extent, 1);
        int place = l;
        for (; place > 0 && cost[place - 1] < own; place--) {
            cost[place] = cost[place - 1];
            order.loops[place] = order.loops[place - 1];
        }
        cost[place] = own;
        order.loops[place] = (schedule_loop){.along = affine_of_loop(l), .step = 1};
    }
    return order;
}

/* The open loop, if any, one step of which moves the subscript further than all the other open ones can. */
static loop_set leading_digit(const nest *n, const affine *subscript, loop_set open)
{
    FOR_EACH_LOOP (l, open) {
        int64_t reach = 0;
        FOR_EACH_LOOP (other, open & ~LOOP_BIT(l))
            reach =
                saturating_add(reach, saturating_mul(llabs(subscript->coefficient[other]), n->loops[other].extent - 1));
        if (llabs(subscript->coefficient[l]) > reach)
            return LOOP_BIT(l);
    }
    return 0;
}

loop_set plain_separating_loops(const nest *n)
{
    /* An element determines a loop that is a subscript's leading digit, leaving aside those that are determined. */
    const reference *written = &n->references[0];
    loop_set determined = 0, before;
    for (int l = 0; l < n->loop_count; l++)
        if (n->loops[l].extent <= 1)
            determined |= LOOP_BIT(l);
    do {
        before = determined;
        for (int axis = 0; axis < written->value->array->rank; axis++) {
            const affine *subscript = &written->subscripts[axis];
            determined |= leading_digit(n, subscript, affine_loops(subscript) & ~determined);
        }
    } while (determined != before);
    return determined;
}

int64_t plain_most_terms(const nest *n)
{
    /* Given the element, a subscript settles any one of its loops once the others are chosen. */
    const reference *written = &n->references[0];
    loop_set chosen = plain_separating_loops(n), settled = chosen;
    for (int axis = 0; axis < written->value->array->rank; axis++) {
        loop_set open = affine_loops(&written->subscripts[axis]) & ~chosen;
        int longest = -1;
        for (int l = 0; l < n->loop_count; l++)
            if ((open & LOOP_BIT(l)) && (longest < 0 || n->loops[l].extent > n->loops[longest].extent))
                longest = l;
        chosen |= open;
        settled |= longest < 0 ? 0 : LOOP_BIT(longest);
    }
    int64_t terms = 1;
    for (int l = 0; l < n->loop_count; l++)
        if (!(settled & LOOP_BIT(l)))
            terms = saturating_mul(terms, n->loops[l].extent);
    return terms;
}

bool plain_replaces(const nest *n)
{
    return !n->accumulates && plain_most_terms(n) == 1;
}

bool plain_names_all(const nest *n)
{
    const reference *written = &n->references[0];
    loop_set seen = 0;
    for (int axis = 0; axis < written->value->array->rank; axis++) {
        const affine *subscript = &written->subscripts[axis];
        int l = schedule_loop_index(&(schedule_loop){.along = *subscript});
        if (l < 0 || subscript->constant || (seen & LOOP_BIT(l)) ||
            n->loops[l].extent < written->value->array->shape[axis])
            return false;
        seen |= LOOP_BIT(l);
    }
    return n->constraint_count == 0;
}

bool plain_may_leave(const nest *n, const reference *r, int axis)
{
    const array *a = r->value->array;
    interval range = affine_range(&r->subscripts[axis], n);
    return a->padded && (range.low < 0 || range.high >= a->shape[axis]);
}

nest *plain_clearing_nest(arena *a, const nest *n)
{
    nest *clearing = nest_copy(a, n);
    loop_set named = reference_loops(&n->references[0]);
    for (int l = 0; l < n->loop_count; l++)
        if (!(named & LOOP_BIT(l)))
            clearing->loops[l].extent = 1;
    clearing->constraint_count = 0;
    for (int c = 0; c < n->constraint_count; c++)
        if (!(affine_loops(&n->constraints[c]) & ~named))
            clearing->constraints[clearing->constraint_count++] = n->constraints[c];
    clearing->reference_count = 1;
    clearing->body = expr_number(a, reduction_identity(n->reduce));
    return clearing;
}
