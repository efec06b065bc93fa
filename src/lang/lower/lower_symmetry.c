/* Declared symmetries: their groups, which values have them, and derivatives by such arrays. */
#include "lang/lower/lower_symmetry.h"

#include "loopnest/call.h"
#include "loopnest/draft.h"
#include "loopnest/timeline.h"

#include <inttypes.h>

static bool find_axis(scope *s, const node *declared, const node *given, uint8_t *found)
{
    const char *name = declared->name->text;
    if (given->kind == NODE_NUMBER && given->number.integral && given->number.integer >= 1 &&
        given->number.integer <= declared->count) {
        *found = (uint8_t)(given->number.integer - 1);
        return true;
    }
    int matches = 0;
    for (int axis = 0; given->kind == NODE_NAME && axis < declared->count; axis++)
        if (declared->children[axis]->kind == NODE_NAME && declared->children[axis]->name == given->name) {
            *found = (uint8_t)axis;
            matches++;
        }
    if (matches > 1)
        return SCOPE_FAIL(s, given->at, "several axes of '%s' are named '%s'; give their numbers, from 1", name,
                          given->name->text);
    return matches ||
           SCOPE_FAIL(s, given->at, "'%s' is not an axis of %s; give a name from its brackets, or a number from 1",
                      scope_quote(s, given), scope_quote(s, declared));
}

static bool read_group(scope *s, const node *declared, const axis_list *list, axis_group *g)
{
    const array *of = scope_array(s, declared->name)->array;
    *g = (axis_group){.sign = list->sign, .items = list->count / list->width, .width = list->width};
    uint32_t seen = 0;
    for (int k = 0; k < list->count; k++) {
        uint8_t axis = 0;
        if (!find_axis(s, declared, list->axes[k], &axis))
            return false;
        if (seen >> axis & 1)
            return SCOPE_FAIL(s, list->axes[k]->at, "this group has axis %d of '%s' twice", axis + 1, of->name);
        seen |= UINT32_C(1) << axis;
        g->axes[k] = axis;
        const int first = g->axes[k % list->width];
        if (of->shape[axis] != of->shape[first])
            return SCOPE_FAIL(
                s, list->axes[k]->at,
                "'%s' cannot be %ssymmetric in axes %d and %d, whose extents are %" PRId64 " and %" PRId64, of->name,
                list->sign < 0 ? "anti" : "", first + 1, axis + 1, of->shape[first], of->shape[axis]);
    }
    return true;
}

bool lower_symmetries(scope *s, const clause *c)
{
    if (!c->symmetry_count)
        return true;
    array *declared = scope_array(s, c->left->name)->array;
    axis_group *groups = ARENA_NEW(s->arena, axis_group, c->symmetry_count);
    for (int k = 0; k < c->symmetry_count; k++)
        if (!read_group(s, c->left, &c->symmetries[k], &groups[k]))
            return false;
    declared->symmetry = symmetry_make(s->arena, declared, groups, c->symmetry_count);
    return declared->symmetry ||
           SCOPE_FAIL(s, c->left->at, "the symmetries of '%s' contradict each other: only zeros could have them all",
                      declared->name);
}

static bool writes_across_groups(const event *e)
{
    const call *c = e->statement.kind == STATEMENT_CALL ? e->statement.call : NULL;
    const symmetry *s = c && c->kind == CALL_WRITE_WINDOW ? c->results[0].value->array->symmetry : NULL;
    return s && call_cut_axes(c) & symmetry_axes(s);
}

void lower_unfinished_arrays(scope *s)
{
    const timeline t = timeline_of(s->arena, s->program);
    table unfinished = {.arena = s->arena};
    for (const event *e = t.events; e < t.events + t.count; e++)
        if (writes_across_groups(e)) {
            const array *of = e->statement.call->results[0].value->array;
            *table_slot(&unfinished, &of, sizeof of) = s;
        }
    for (int id = 0; unfinished.count && id < s->program->value_count; id++) {
        value *v = s->program->values[id];
        if (timeline_depth(&t, v) > 0 && table_find(&unfinished, &v->array, sizeof v->array))
            v->symmetric = false;
    }
}

const value *lower_plain_twin(scope *s, const symbol *owner, const array *like)
{
    array twin = *like;
    twin.symmetry = NULL;
    twin.name = scope_temporary_name(s, owner, "part");
    return scope_new_value(s, ARENA_COPY(s->arena, &twin, 1));
}

static bool add_mean(scope *s, const value *to, const value *from, const permutation_list *cosets, int first_axis)
{
    arena *a = s->arena;
    nest *draft = draft_over_array(a, to);
    draft->at = s->statement->at;
    const expr *sum = NULL;
    for (const permutation *p = cosets->members; p < cosets->members + cosets->count; p++) {
        affine *subscripts = draft_lone_subscripts(a, all_loops(draft));
        for (int axis = first_axis; axis < to->array->rank; axis++)
            subscripts[axis] = affine_of_loop(first_axis + p->to[axis - first_axis]);
        const expr *read = draft_read(a, draft, from, subscripts);
        sum = sum ? expr_binary(a, p->sign < 0 ? EXPR_SUBTRACT : EXPR_ADD, sum, read) : read;
    }
    const expr *mean = expr_binary(a, EXPR_MULTIPLY, expr_number(a, 1.0 / cosets->count), sum);
    nest *n = draft_finish(a, draft, draft->references[0], mean, 0, s->diag);
    if (n)
        scope_add_statement(s, (statement){.kind = STATEMENT_NEST, .nest = n});
    return n;
}

const value *lower_projection(scope *s, const symbol *owner, const value *v, const array *by, int first_axis,
                              const array *into)
{
    int last = 0;
    while (by->symmetry->cosets[last].count == 1)
        last++;
    for (int level = by->rank - 1; level >= last; level--) {
        if (by->symmetry->cosets[level].count == 1)
            continue;
        const value *mean = level == last && into ? scope_new_value(s, into) : lower_plain_twin(s, owner, v->array);
        if (!add_mean(s, mean, v, &by->symmetry->cosets[level], first_axis))
            return NULL;
        v = mean;
    }
    return v;
}
