#include "loopnest/where.h"

#include "loopnest/constant.h"
#include "loopnest/draft.h"
#include "loopnest/shadow.h"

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
        if (!constant_difference(s, n, draft, &difference))
            return false;
        expr_kind kind = n->operation;
        if (kind == EXPR_NOT_EQUAL)
            add(s->arena, result, (where_condition){n, difference, true});
        if (kind == EXPR_GREATER || kind == EXPR_GREATER_EQUAL || kind == EXPR_EQUAL)
            add(s->arena, result, (where_condition){n, moved(&difference, 1, -(kind == EXPR_GREATER)), false});
        if (kind == EXPR_LESS || kind == EXPR_LESS_EQUAL || kind == EXPR_EQUAL)
            add(s->arena, result, (where_condition){n, moved(&difference, -1, -(kind == EXPR_LESS)), false});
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

static region box_of(const nest *draft)
{
    region r = {.loop_count = draft->loop_count};
    for (int l = 0; l < draft->loop_count; l++)
        r.box[l] = (interval){0, draft->loops[l].extent - 1};
    return r;
}

static region narrowed(arena *a, const region *r, const nest *draft, affine f)
{
    bool always = !loops_are_empty(affine_loops(&f), draft) && region_range(r, &f).low >= 0;
    return always ? *r : shadow_with(a, r, &f);
}

static region convex_hull(arena *a, where_list conditions, const nest *draft)
{
    region r = box_of(draft);
    for (int k = 0; k < conditions.count; k++)
        if (!conditions.items[k].excludes)
            r = narrowed(a, &r, draft, conditions.items[k].form);
    return r;
}

/* Loops that the conditions lack belong to other terms, and may be empty. */
static bool is_empty(arena *a, region r)
{
    for (int l = 0; l < r.loop_count; l++)
        r.box[l].high = r.box[l].high < 0 ? 0 : r.box[l].high;
    return shadow_is_empty(a, &r);
}

/* Replaces each part by its two sides, less the empty ones. False if there are too many. */
static bool cut(arena *a, const nest *draft, const affine *plane, region *parts, int *count)
{
    const region *whole = ARENA_COPY(a, parts, *count);
    int before = *count;
    *count = 0;
    for (int p = 0; p < before; p++)
        for (int sign = -1; sign <= 1; sign += 2) {
            region side = narrowed(a, &whole[p], draft, moved(plane, sign, -1));
            bool is_last_chance = !*count && p == before - 1 && sign > 0;
            if (!is_last_chance && is_empty(a, side))
                continue;
            if (*count == WHERE_MAX_PARTS)
                return false;
            parts[(*count)++] = side;
        }
    return true;
}

int where_parts(arena *a, where_list conditions, const nest *draft, where_part parts[WHERE_MAX_PARTS])
{
    region regions[WHERE_MAX_PARTS];
    regions[0] = convex_hull(a, conditions, draft);
    int count = 1;
    for (int k = 0; k < conditions.count; k++)
        if (conditions.items[k].excludes && !cut(a, draft, &conditions.items[k].form, regions, &count))
            return 0;
    for (int p = 0; p < count; p++)
        parts[p] = (where_part){regions[p].constraint_count, regions[p].constraints};
    return count;
}

bool where_keeps_inside(arena *a, where_list conditions, const nest *draft, const affine *f, int64_t length)
{
    where_part parts[WHERE_MAX_PARTS];
    const affine outside[2] = {moved(f, -1, -1), moved(f, 1, -length)};
    int count = where_parts(a, conditions, draft, parts);
    for (int k = 0; k < 2 * count; k++) {
        region r = box_of(draft);
        r.constraint_count = parts[k / 2].constraint_count;
        r.constraints = parts[k / 2].constraints;
        if (!is_empty(a, shadow_with(a, &r, &outside[k % 2])))
            return false;
    }
    return count > 0;
}
