#include "report/passes.h"

#include "base/integer.h"
#include "loopnest/counting/region.h"
#include "loopnest/draft.h"

#include <string.h>

/* A `reverse` block makes as many passes as the block that it reverses. */
static const repetition *deciding_block(const timeline *t, const repetition *r)
{
    for (const event *e = t->events; r->reverses && e != t->events + t->count; e++)
        if (e->kind == EVENT_ENTER && e->statement.repetition->record == r->reverses)
            return e->statement.repetition;
    return r;
}

static int64_t least_passes(const repetition *r)
{
    if (r->until || r->reverses)
        return 0;
    return r->fixpoint ? 1 : r->passes;
}

nest_passes passes_of_event(const timeline *t, const event *e)
{
    nest_passes passes = {.least = 1, .most = e->repeats};
    for (int enter = e->block; enter >= 0; enter = t->events[enter].block) {
        const repetition *r = t->events[enter].statement.repetition;
        passes.least = saturating_mul(passes.least, least_passes(deciding_block(t, r)));
    }
    passes.least = min64(passes.least, passes.most);
    return passes;
}

static loop_set pass_loops_of(const timeline *t, const event *e)
{
    const nest *n = e->statement.nest;
    loop_set found = 0;
    for (int enter = e->block; enter >= 0; enter = t->events[enter].block) {
        const repetition *r = t->events[enter].statement.repetition;
        for (int l = 0; r->index && l < n->loop_count; l++)
            if (n->loops[l].extent == r->passes && strcmp(n->loops[l].name, r->index->array->name) == 0)
                found |= LOOP_BIT(l);
    }
    return found;
}

static bool move_together(const reference *r, const reference *s, loop_set pass_loops)
{
    for (int axis = 0; axis < r->value->array->rank; axis++)
        FOR_EACH_LOOP (l, pass_loops)
            if (r->subscripts[axis].coefficient[l] != s->subscripts[axis].coefficient[l])
                return false;
    return true;
}

/* Whether every pass has the same points, and reaches the same elements but for a shift of each array. */
static bool are_alike(const nest *looped, loop_set pass_loops)
{
    if (nest_box_points(looped) == 0)
        return true;

    for (const affine *f = looped->constraints; f != looped->constraints + looped->constraint_count; f++)
        if (affine_loops(f) & pass_loops && affine_range(f, looped).low < 0)
            return false;
    for (const affine *f = looped->exclusions; f != looped->exclusions + looped->exclusion_count; f++)
        if (affine_loops(f) & pass_loops)
            return false;

    for (const reference *r = looped->references; r != looped->references + looped->reference_count; r++) {
        if (reference_loops(r) & pass_loops && reference_leaving_axis(r, looped) >= 0)
            return false;
        for (const reference *s = looped->references; s != r; s++)
            if (s->value->array == r->value->array && !move_together(r, s, pass_loops))
                return false;
    }
    return true;
}

/* The form with each pass loop at its middle value, and the other loops numbered without them. */
static affine form_at_middle(const affine *f, const nest *looped, loop_set pass_loops)
{
    affine fixed = {.constant = f->constant};
    for (int l = 0, kept = 0; l < looped->loop_count; l++)
        if (pass_loops & LOOP_BIT(l))
            fixed.constant += f->coefficient[l] * (looped->loops[l].extent / 2);
        else
            fixed.coefficient[kept++] = f->coefficient[l];
    return fixed;
}

static const expr *expr_at_middle(arena *a, const expr *e, const nest *looped, loop_set pass_loops)
{
    if (e->kind == EXPR_INDEX) {
        const affine index = form_at_middle(e->index, looped, pass_loops);
        return expr_index(a, &index);
    }

    expr *copy = ARENA_COPY(a, e, 1);
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        copy->operand[k] = expr_at_middle(a, e->operand[k], looped, pass_loops);
    return copy;
}

static bool always_holds(const affine *constraint, const nest *n)
{
    return !loops_are_empty(affine_loops(constraint), n) && affine_range(constraint, n).low >= 0;
}

static void drop_idle_constraints(nest *n)
{
    const int count = n->constraint_count;
    n->constraint_count = 0;
    for (int c = 0; c < count; c++)
        if (!always_holds(&n->constraints[c], n))
            n->constraints[n->constraint_count++] = n->constraints[c];
}

static const nest *nest_at_middle(arena *a, const nest *looped, loop_set pass_loops)
{
    nest *middle = nest_copy(a, looped);
    middle->loop_count = 0;
    FOR_EACH_LOOP (l, all_loops(looped) & ~pass_loops)
        middle->loops[middle->loop_count++] = looped->loops[l];

    for (reference *r = middle->references; r != middle->references + middle->reference_count; r++)
        for (int axis = 0; axis < r->value->array->rank; axis++)
            r->subscripts[axis] = form_at_middle(&r->subscripts[axis], looped, pass_loops);
    for (int c = 0; c < middle->exclusion_count; c++)
        middle->exclusions[c] = form_at_middle(&middle->exclusions[c], looped, pass_loops);
    for (int c = 0; c < middle->constraint_count; c++)
        middle->constraints[c] = form_at_middle(&middle->constraints[c], looped, pass_loops);
    drop_idle_constraints(middle);
    middle->body = expr_at_middle(a, looped->body, looped, pass_loops);
    return middle;
}

const nest *passes_take_middle(arena *a, const timeline *t, const event *e, nest_passes *passes)
{
    const nest *looped = e->statement.nest;
    const loop_set pass_loops = pass_loops_of(t, e);
    if (!pass_loops)
        return looped;

    passes->differ = passes->most > 1 && !are_alike(looped, pass_loops);
    passes->looped = looped;
    passes->pass_loops = pass_loops;
    return nest_at_middle(a, looped, pass_loops);
}

/* The array with a leading axis for each pass loop. */
static const array *array_for_each_pass(arena *a, const array *of, const nest_passes *passes)
{
    array *copies = ARENA_COPY(a, of, 1);
    int64_t *shape = ARENA_NEW(a, int64_t, ARRAY_MAX_RANK);
    copies->rank = 0;
    FOR_EACH_LOOP (l, passes->pass_loops)
        shape[copies->rank++] = passes->looped->loops[l].extent;
    for (int axis = 0; axis < of->rank; axis++)
        shape[copies->rank++] = of->shape[axis];
    copies->shape = shape;
    copies->symmetry = NULL;
    return copies;
}

/* NULL if an array has too many axes for more. */
static const nest *passes_side_by_side(arena *a, const nest_passes *passes)
{
    const nest *looped = passes->looped;
    const int added = __builtin_popcount(passes->pass_loops);
    const affine *leading = draft_lone_subscripts(a, passes->pass_loops);
    nest *all = nest_copy(a, looped);
    for (int r = 0; r < looped->reference_count; r++) {
        const reference *own = &looped->references[r];
        const array *of = own->value->array;
        if (of->rank + added > ARRAY_MAX_RANK)
            return NULL;

        int first = 0;
        while (looped->references[first].value->array != of)
            first++;
        value *v = ARENA_COPY(a, own->value, 1);
        v->array = first < r ? all->references[first].value->array : array_for_each_pass(a, of, passes);

        affine *subscripts = ARENA_NEW(a, affine, added + of->rank);
        for (int axis = 0; axis < added + of->rank; axis++)
            subscripts[axis] = axis < added ? leading[axis] : own->subscripts[axis - added];
        all->references[r] = (reference){v, subscripts};
    }
    drop_idle_constraints(all);
    return all;
}

pass_sum passes_summed(arena *a, const nest_passes *passes, const nest *middle)
{
    pass_sum sum = {middle, passes->least, passes->most};
    if (!passes->differ)
        return sum;

    /* The copies lose their symmetry, so their bound would charge for both of two equal elements. */
    for (int r = 0; r < middle->reference_count; r++)
        if (middle->references[r].value->array->symmetry)
            sum.least = 0;

    sum.nest = passes_side_by_side(a, passes);
    FOR_EACH_LOOP (l, passes->pass_loops) {
        sum.least /= passes->looped->loops[l].extent;
        if (sum.most < INT64_MAX)
            sum.most /= passes->looped->loops[l].extent;
    }
    return sum;
}
