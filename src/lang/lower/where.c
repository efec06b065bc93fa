#include "lang/lower/where.h"

#include "base/integer.h"
#include "lang/lower/constant.h"
#include "lang/lower/resolve.h"

/* sign * f + shift */
static affine moved(const affine *f, int sign, int64_t shift)
{
    affine result = {.constant = shift};
    affine_add_multiple(&result, sign, f);
    return result;
}

static void add(arena *a, where_list *list, where_condition added)
{
    *ARENA_PUSH(a, list->items, list->count) = added;
}

bool where_read(scope *s, const clause *c, const nest *draft, where_list *result)
{
    *result = (where_list){0};
    for (int k = 0; k < c->condition_count; k++) {
        const node *n = c->conditions[k];
        affine difference;
        if (n->kind == NODE_ELEMENT)
            continue;
        node sides = *n;
        sides.operation = EXPR_SUBTRACT;
        division_obstacle obstacle = {.is_met = resolve_is_computed(s, n)};
        if (obstacle.is_met || !constant_subscript(s, &sides, draft, &difference, &obstacle)) {
            if (!obstacle.is_met)
                return false;
            where_condition computed = {.node = n, .is_computed = true};
            for (loop_set loops = resolve_named_loops(s, n); loops; loops &= loops - 1)
                computed.form.coefficient[__builtin_ctz(loops)] = 1;
            add(s->arena, result, computed);
            continue;
        }
        expr_kind kind = n->operation;
        if (kind == EXPR_NOT_EQUAL)
            add(s->arena, result, (where_condition){n, difference, .excludes = true});
        if (kind == EXPR_GREATER || kind == EXPR_GREATER_EQUAL || kind == EXPR_EQUAL)
            add(s->arena, result,
                (where_condition){n, moved(&difference, 1, -(kind == EXPR_GREATER)), .excludes = false});
        if (kind == EXPR_LESS || kind == EXPR_LESS_EQUAL || kind == EXPR_EQUAL)
            add(s->arena, result,
                (where_condition){n, moved(&difference, -1, -(kind == EXPR_LESS)), .excludes = false});
    }
    return true;
}

where_list where_within(arena *a, where_list all, loop_set loops)
{
    where_list some = {0};
    for (int k = 0; k < all.count; k++)
        if (!(affine_loops(&all.items[k].form) & ~loops))
            add(a, &some, all.items[k]);
    return some;
}

int where_parts(arena *a, where_list conditions, const nest *draft, region parts[SHADOW_MAX_PARTS])
{
    region hull = {.loop_count = draft->loop_count};
    for (int l = 0; l < draft->loop_count; l++) /* an empty loop may belong to another term */
        hull.box[l] = (interval){0, max64(draft->loops[l].extent - 1, 0)};
    affine *excluded = ARENA_NEW(a, affine, conditions.count);
    int excluded_count = 0;
    for (int k = 0; k < conditions.count; k++) {
        const where_condition *c = &conditions.items[k];
        if (c->excludes)
            excluded[excluded_count++] = c->form;
        else if (region_range(&hull, &c->form).low < 0)
            hull = shadow_with(a, &hull, &c->form);
    }
    return shadow_cut(a, &hull, excluded, excluded_count, parts);
}

bool where_keeps_inside(arena *a, where_list conditions, const nest *draft, const affine *f, int64_t length)
{
    region parts[SHADOW_MAX_PARTS];
    const affine outside[2] = {moved(f, -1, -1), moved(f, 1, -length)};
    int count = where_parts(a, conditions, draft, parts);
    for (int k = 0; k < 2 * count; k++) {
        const region beyond = shadow_with(a, &parts[k / 2], &outside[k % 2]);
        if (!shadow_is_empty(a, &beyond))
            return false;
    }
    return count > 0;
}
