#include "loopnest/draft.h"

#include "base/integer.h"
#include "loopnest/support.h"
#include "loopnest/table.h"

loop_set all_loops(const nest *n)
{
    return (loop_set)((UINT64_C(1) << n->loop_count) - 1);
}

bool loops_are_empty(loop_set loops, const nest *n)
{
    for (int l = 0; l < n->loop_count; l++)
        if (loops & LOOP_BIT(l) && n->loops[l].extent == 0)
            return true;
    return false;
}

static bool names_each_element(const reference *r, const nest *n, bool allows_zeros)
{
    const array *of = r->value->array;
    loop_set seen = 0;
    for (int axis = 0; axis < of->rank; axis++) {
        const affine *subscript = &r->subscripts[axis];
        loop_set loops = affine_loops(subscript);
        if (allows_zeros && !loops && !subscript->constant && of->shape[axis] == 1)
            continue;
        if (!loops || loops & seen)
            return false;
        int l = __builtin_ctz(loops);
        affine lone = affine_of_loop(l);
        if (!affine_equal(subscript, &lone) || n->loops[l].extent != of->shape[axis])
            return false;
        seen |= loops;
    }
    return true;
}

bool reference_covers_array(const reference *r, const nest *n)
{
    return names_each_element(r, n, false);
}

bool reference_fills_array(const reference *r, const nest *n)
{
    return names_each_element(r, n, true);
}

int reference_leaving_axis(const reference *r, const nest *n)
{
    if (loops_are_empty(reference_loops(r), n))
        return -1;
    for (int axis = 0; axis < r->value->array->rank; axis++) {
        interval range = affine_range(&r->subscripts[axis], n);
        if (range.low < 0 || range.high >= r->value->array->shape[axis])
            return axis;
    }
    return -1;
}

static const expr *add_reference(arena *a, nest *n, reference r)
{
    *ARENA_PUSH(a, n->references, n->reference_count) = r;
    return expr_read(a, n->reference_count - 1);
}

nest *draft_of_nest(arena *a, const nest *n)
{
    nest *draft = ARENA_COPY(a, n, 1);
    draft->references = NULL;
    draft->reference_count = 0;
    for (int r = 0; r < n->reference_count; r++)
        *ARENA_PUSH(a, draft->references, draft->reference_count) = n->references[r];
    return draft;
}

nest *draft_of_left_side(arena *a, const nest *n)
{
    nest *draft = draft_of_nest(a, n);
    draft->constraints = NULL;
    draft->constraint_count = draft->exclusion_count = draft->stored_count = 0;
    for (int k = 0; k < n->stored_count; k++)
        if (!(reference_loops(&n->references[n->stored[k]]) & ~reference_loops(&n->references[0])))
            draft_require_stored(a, draft, n->references[n->stored[k]]);
    for (int c = 0; c < n->constraint_count; c++)
        if (!(affine_loops(&n->constraints[c]) & ~reference_loops(&n->references[0])))
            *ARENA_PUSH(a, draft->constraints, draft->constraint_count) = n->constraints[c];
    return draft;
}

nest *draft_over_array(arena *a, const value *v)
{
    nest *draft = ARENA_NEW(a, nest, 1);
    draft->loop_count = v->array->rank;
    for (int l = 0; l < draft->loop_count; l++)
        draft->loops[l] = (loop){arena_format(a, "i%d", l + 1), v->array->shape[l]};
    add_reference(a, draft, (reference){v, draft_lone_subscripts(a, all_loops(draft))});
    return draft;
}

const expr *draft_read(arena *a, nest *draft, const value *v, affine *subscripts)
{
    return add_reference(a, draft, (reference){v, subscripts});
}

affine *draft_lone_subscripts(arena *a, loop_set loops)
{
    affine *subscripts = ARENA_NEW(a, affine, __builtin_popcount(loops));
    for (int l = 0, axis = 0; l < NEST_MAX_LOOPS; l++)
        if (loops & LOOP_BIT(l))
            subscripts[axis++].coefficient[l] = 1;
    return subscripts;
}

array *draft_array_over(arena *a, const nest *draft, loop_set loops, const char *name, dtype type)
{
    int64_t *shape = ARENA_NEW(a, int64_t, __builtin_popcount(loops));
    array made = {.name = name, .shape = shape, .type = type};
    for (int l = 0; l < draft->loop_count; l++)
        if (loops & LOOP_BIT(l))
            shape[made.rank++] = draft->loops[l].extent;
    return ARENA_COPY(a, &made, 1);
}

typedef struct {
    arena *arena;
    const nest *draft;
    nest *nest;
    table copies; /* by the address of the draft's node, so that shared nodes stay shared */
    int form_count;
    affine **forms; /* all of the nest's, in order of appearance, still in terms of the draft's loops */
} copier;

typedef struct {
    expr node;
    int64_t operations;
} copied;

static affine *copy_forms(copier *c, const affine *forms, int count)
{
    affine *copies = ARENA_COPY(c->arena, forms, count);
    for (int k = 0; k < count; k++)
        *ARENA_PUSH(c->arena, c->forms, c->form_count) = &copies[k];
    return copies;
}

static int copy_reference(copier *c, reference r)
{
    r.subscripts = copy_forms(c, r.subscripts, r.value->array->rank);
    *ARENA_PUSH(c->arena, c->nest->references, c->nest->reference_count) = r;
    return c->nest->reference_count - 1;
}

static const copied *copy_expr(copier *c, const expr *e)
{
    void **slot = table_slot(&c->copies, &e, sizeof e);
    if (*slot)
        return *slot;
    copied *made = ARENA_NEW(c->arena, copied, 1);
    *made = (copied){*e, 1};
    if (e->kind == EXPR_READ)
        made->node.reference = copy_reference(c, c->draft->references[e->reference]);
    if (e->kind == EXPR_INDEX)
        made->node.index = copy_forms(c, e->index, 1);
    for (int k = 0; k < expr_operand_count(e->kind); k++) {
        const copied *operand = copy_expr(c, e->operand[k]);
        made->node.operand[k] = &operand->node;
        made->operations = saturating_add(made->operations, operand->operations);
    }
    *slot = made;
    return made;
}

/* Keeps the loops that appear, in order of first appearance, and then the other wanted ones. */
static void renumber_loops(copier *c, loop_set wanted)
{
    int origin[NEST_MAX_LOOPS] = {0};
    loop_set placed = 0;
    nest *n = c->nest;
    for (int f = 0; f <= c->form_count; f++) {
        loop_set fresh = (f < c->form_count ? affine_loops(c->forms[f]) : wanted) & ~placed;
        for (placed |= fresh; fresh; fresh &= fresh - 1) {
            origin[n->loop_count] = __builtin_ctz(fresh);
            n->loops[n->loop_count] = c->draft->loops[origin[n->loop_count]];
            n->loop_count++;
        }
    }
    for (int f = 0; f < c->form_count; f++) {
        affine renumbered = {.constant = c->forms[f]->constant};
        for (int l = 0; l < n->loop_count; l++)
            renumbered.coefficient[l] = c->forms[f]->coefficient[origin[l]];
        *c->forms[f] = renumbered;
    }
}

nest *draft_finish(arena *a, const nest *draft, reference left, const expr *body, loop_set loops, hbltile_diag *diag)
{
    nest *n = ARENA_NEW(a, nest, 1);
    copier c = {.arena = a, .draft = draft, .nest = n, .copies.arena = a};
    n->name = draft->name ? draft->name : left.value->array->name;
    n->at = draft->at;
    n->derived = draft->derived;
    copy_reference(&c, left);
    const copied *whole = copy_expr(&c, body);
    n->body = &whole->node;
    int *stored = ARENA_NEW(a, int, draft->stored_count);
    for (; n->stored_count < draft->stored_count; n->stored_count++)
        stored[n->stored_count] = copy_reference(&c, draft->references[draft->stored[n->stored_count]]);
    n->stored = stored;
    n->constraint_count = draft->constraint_count;
    n->constraints = copy_forms(&c, draft->constraints, draft->constraint_count);
    n->exclusion_count = draft->exclusion_count;
    n->exclusions = copy_forms(&c, draft->exclusions, draft->exclusion_count);
    renumber_loops(&c, loops);
    if (n->reference_count > NEST_MAX_REFERENCES)
        diag_set(diag, HBLTILE_UNSUPPORTED, n->at,
                 "a nest here has more array references than the limit of %d; split the statement",
                 NEST_MAX_REFERENCES);
    else if (whole->operations > DRAFT_MAX_OPERATIONS)
        diag_set(diag, HBLTILE_UNSUPPORTED, n->at,
                 "a nest here has more operations than the limit of %d; split the statement", DRAFT_MAX_OPERATIONS);
    else
        return n;
    return NULL;
}

nest *draft_whole_copy(arena *a, const value *to, const value *from, position at)
{
    nest *draft = draft_over_array(a, to);
    const reference whole = draft->references[0];
    draft->at = at;
    return draft_finish(a, draft, whole, draft_read(a, draft, from, whole.subscripts), 0, NULL);
}

loop_set nest_meeting_loops(const nest *n)
{
    const reference *left = &n->references[0];
    loop_set meeting = all_loops(n);
    for (int axis = 0; axis < left->value->array->rank; axis++)
        if (__builtin_popcount(affine_loops(&left->subscripts[axis])) == 1)
            meeting &= ~affine_loops(&left->subscripts[axis]);
    return meeting;
}
