#include "lang/lower/split.h"

#include "lang/lower/constant.h"
#include "loopnest/operations.h"

#include <string.h>

static bool divides(const node *n)
{
    bool found = n->kind == NODE_OPERATION && n->operation == EXPR_DIVIDE;
    for (int k = 0; !found && k < n->count; k++)
        found = divides(n->children[k]);
    return found;
}

static const char *inner_name(scope *s, const nest *draft, const char *outer)
{
    for (int number = 1;; number++) {
        const char *name = arena_format(s->arena, "%.200s_%d", outer, number);
        bool is_taken = syntax_find(s->syntax, name);
        for (int l = 0; l < draft->loop_count; l++)
            is_taken |= strcmp(draft->loops[l].name, name) == 0;
        if (!is_taken)
            return name;
    }
}

static void split_loop(scope *s, resolved *statement, int outer, int64_t factor)
{
    nest *draft = statement->draft;
    index_meaning *index = statement->indices[outer];
    const int inner = draft->loop_count;
    draft->loops[inner] = (loop){inner_name(s, draft, draft->loops[outer].name), factor};
    draft->loops[outer].extent /= factor;
    statement->indices[draft->loop_count++] = index;

    affine form = index->split ? *index->split : affine_of_loop(outer);
    form.coefficient[inner] = form.coefficient[outer];
    form.coefficient[outer] *= factor;
    index->split = ARENA_COPY(s->arena, &form, 1);
}

/* Splits that do not make all of it affine are undone. */
static void split_for_subscript(scope *s, resolved *statement, const node *n)
{
    const nest before = *statement->draft;
    const affine *forms[NEST_MAX_LOOPS] = {0};
    for (int l = 0; l < before.loop_count; l++)
        forms[l] = statement->indices[l]->split;

    affine ignored;
    division_obstacle obstacle;
    while (!constant_subscript(s, n, statement->draft, &ignored, &obstacle)) {
        if (!obstacle.is_met || obstacle.loop < 0 || statement->fixed & LOOP_BIT(obstacle.loop) ||
            statement->draft->loop_count == NEST_MAX_LOOPS) {
            *statement->draft = before;
            for (int l = 0; l < before.loop_count; l++)
                statement->indices[l]->split = forms[l];
            return;
        }
        split_loop(s, statement, obstacle.loop, obstacle.factor);
    }
}

void split_for_divisions(scope *s, resolved *statement, const node *n, bool is_subscript)
{
    const bool compares = n->kind == NODE_OPERATION && expr_has(n->operation, OP_COMPARISON);
    if (is_subscript && !compares && !resolve_is_computed(s, n)) {
        if (divides(n))
            split_for_subscript(s, statement, n);
        return;
    }
    for (int k = 0; k < n->count; k++)
        split_for_divisions(s, statement, n->children[k],
                            n->kind == NODE_ELEMENT || n->kind == NODE_VALUE || (is_subscript && compares));
}
