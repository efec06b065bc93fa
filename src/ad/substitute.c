#include "ad/substitute.h"

#include "loopnest/counting/region.h"
#include "loopnest/draft.h"

#include <math.h>

void substitute_images(const nest *n, const affine *element, affine *images)
{
    for (int axis = 0; axis < n->references[0].value->array->rank; axis++)
        images[__builtin_ctz(affine_loops(&n->references[0].subscripts[axis]))] = element[axis];
}

affine *substitute_forms(arena *a, const affine *forms, int count, const affine *images)
{
    affine *made = ARENA_NEW(a, affine, count);
    for (int k = 0; k < count; k++) {
        made[k].constant = forms[k].constant;
        FOR_EACH_LOOP (l, affine_loops(&forms[k]))
            affine_add_multiple(&made[k], forms[k].coefficient[l], &images[l]);
    }
    return made;
}

const expr *substitute(arena *a, nest *draft, const nest *n, const expr *e, const affine *images)
{
    if (e->kind == EXPR_READ) {
        const reference *read = &n->references[e->reference];
        return draft_read(a, draft, read->value,
                          substitute_forms(a, read->subscripts, read->value->array->rank, images));
    }
    if (e->kind == EXPR_INDEX) {
        const affine *index = substitute_forms(a, e->index, 1, images);
        return affine_loops(index) ? expr_index(a, index) : expr_number(a, (double)index->constant);
    }

    expr *copy = ARENA_COPY(a, e, 1);
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        copy->operand[k] = substitute(a, draft, n, e->operand[k], images);
    return copy;
}

static bool unify_forms(arena *a, unifier *u, const affine *own, const affine *wanted)
{
    const int l = affine_lone_loop(own);
    if (l >= 0 && !(u->known & LOOP_BIT(l))) {
        u->known |= LOOP_BIT(l);
        u->images[l] = *wanted;
    }
    return !(affine_loops(own) & ~u->known) && affine_equal(substitute_forms(a, own, 1, u->images), wanted);
}

bool unify_references(arena *a, unifier *u, const reference *own, const reference *wanted)
{
    bool same = own->value == wanted->value;
    for (int axis = 0; same && axis < own->value->array->rank; axis++)
        same = unify_forms(a, u, &own->subscripts[axis], &wanted->subscripts[axis]);
    return same;
}

bool unify_parts(arena *a, unifier *u, const expr *own, const expr *wanted)
{
    enum { MAX_STEPS = 256 };
    if (own->kind != wanted->kind || ++u->steps > MAX_STEPS)
        return false;
    if (own->kind == EXPR_NUMBER)
        return own->number == wanted->number && signbit(own->number) == signbit(wanted->number);
    if (own->kind == EXPR_INDEX)
        return unify_forms(a, u, own->index, wanted->index);
    if (own->kind == EXPR_READ)
        return unify_references(a, u, &u->from->references[own->reference], &u->to->references[wanted->reference]);

    bool same = true;
    for (int side = 0; same && side < expr_operand_count(own->kind); side++)
        same = unify_parts(a, u, own->operand[side], wanted->operand[side]);
    return same;
}
