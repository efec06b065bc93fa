#include "ad/substitute.h"

#include "loopnest/draft.h"
#include "loopnest/region.h"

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
