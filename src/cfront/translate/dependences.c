#include "cfront/translate/dependences.h"

#include "cfront/translate/scratch.h"
#include "loopnest/table.h"

/* Two updates of a reduction may trade places, at the price of rounding. */
static bool commute(const scop *s, const c_access *x, const c_access *y)
{
    return x->accumulates && y->accumulates && s->statements[x->statement].reduce == s->statements[y->statement].reduce;
}

static bool has_points(isl_map *map)
{
    const bool has = isl_map_is_empty(map) != isl_bool_true;
    isl_map_free(map);
    return has;
}

static void add_dependence(item_order *o, const c_access *from, const c_access *to, loop_set levels)
{
    if (levels && commute(o->scop, from, to))
        *ARENA_PUSH(o->scop->arena, o->updates, o->update_count) = (dependence){from, to, levels};
    else if (levels)
        *ARENA_PUSH(o->scop->arena, o->dependences, o->count) = (dependence){from, to, levels};
}

/* The loops that carry a meeting of two accesses, from the first to the second and back. */
typedef struct {
    loop_set forward, backward;
    bool within_pass;
} meeting;

static meeting meeting_of(const c_access *x, const c_access *y, const c_statement *first, int common_depth)
{
    isl_map *meets = isl_map_apply_range(isl_map_copy(x->map), isl_map_reverse(isl_map_copy(y->map)));
    loop_set forward = 0, backward = 0;
    for (int l = 0; l < common_depth; l++) {
        const bool descends = first->loops[l]->step == -1;
        if (has_points(isl_map_order_lt(isl_map_copy(meets), isl_dim_in, l, isl_dim_out, l)))
            *(descends ? &backward : &forward) |= LOOP_BIT(l);
        if (has_points(isl_map_order_gt(isl_map_copy(meets), isl_dim_in, l, isl_dim_out, l)))
            *(descends ? &forward : &backward) |= LOOP_BIT(l);
        meets = isl_map_equate(meets, isl_dim_in, l, isl_dim_out, l);
    }
    return (meeting){forward, backward, has_points(meets)};
}

/* For each access from `first` to `end`, the first that has the same variable and the same map. */
static int *kinds_of(const scop *s, int first, int end)
{
    int *kinds = ARENA_NEW(s->arena, int, s->access_count);
    for (int k = first; k < end; k++) {
        const c_access *x = &s->accesses[k];
        int same = first;
        while (same < k && (kinds[same] != same || s->accesses[same].variable != x->variable ||
                            isl_map_plain_is_equal(s->accesses[same].map, x->map) != isl_bool_true))
            same++;
        kinds[k] = same;
    }
    return kinds;
}

/* Long lists of statements repeat a few accesses, so isl is asked once for each pair of those. */
static void find_dependences(item_order *o)
{
    const scop *s = o->scop;
    if (o->item->first == o->item->end)
        return;
    const c_statement *last = &s->statements[o->item->end - 1];
    const int start = s->statements[o->item->first].first_access, end = last->first_access + last->access_count;
    const int *kinds = kinds_of(s, start, end);
    table known = {.arena = s->arena};
    for (const c_access *x = s->accesses + start; x < s->accesses + end; x++)
        for (const c_access *y = x; y < s->accesses + end; y++) {
            if ((!x->writes && !y->writes) || c_meeting_of(x, y) == C_NEVER_MEET)
                continue;
            const c_statement *first = &s->statements[x->statement], *second = &s->statements[y->statement];
            int key[] = {kinds[x - s->accesses], kinds[y - s->accesses], scop_common_depth(first, second), 0};
            for (int l = 0; l < key[2]; l++)
                key[3] |= (first->loops[l]->step == -1) << l;
            void **slot = table_slot(&known, key, sizeof key);
            if (!*slot) {
                const meeting found = meeting_of(x, y, first, key[2]);
                *slot = ARENA_COPY(s->arena, &found, 1);
            }
            const meeting *m = *slot;
            add_dependence(o, x, y, m->forward | (m->within_pass && first != second ? SAME_PASS : 0));
            add_dependence(o, y, x, x == y ? 0 : m->backward);
        }
}

item_order *c_orders_of(const scop *s)
{
    item_order *orders = ARENA_NEW(s->arena, item_order, s->item_count);
    bool *is_live = ARENA_NEW(s->arena, bool, s->function->symbol_count);
    for (int k = 0; k < s->function->symbol_count; k++)
        is_live[k] = s->variables[k].is_live;
    for (int k = s->item_count - 1; k >= 0; k--) {
        item_order *o = &orders[k];
        *o = (item_order){.scop = s, .item = &s->items[k], .flow = c_flow_of(s, s->items[k].first, s->items[k].end)};
        find_dependences(o);
        c_scratch_find(o, is_live);
        for (int x = 0; x < s->access_count; x++)
            is_live[s->accesses[x].variable->symbol->number] |= o->flow[x].may_be_fed;
    }
    return orders;
}

void c_orders_release(const scop *s, item_order *orders)
{
    for (int k = 0; orders && k < s->item_count; k++)
        c_flow_release(s, orders[k].flow);
}

/* reaches[a * n + b], for statements numbered from the item's first. */
static bool *closure(const item_order *o, statement_set set, dependence_filter *counts, const void *context,
                     int bound_below)
{
    const int first = o->item->first;
    const size_t n = (size_t)(o->item->end - first);
    bool *reaches = ARENA_NEW(o->scop->arena, bool, n *n), *is_member = ARENA_NEW(o->scop->arena, bool, n);
    for (int k = 0; k < set.count; k++)
        is_member[set.members[k] - first] = true;
    for (const dependence *d = o->dependences; d < o->dependences + o->count; d++) {
        const int from = d->from->statement - first, to = d->to->statement - first;
        const scratch *own = o->scratch_of[d->from - o->scop->accesses];
        if (!is_member[from] || !is_member[to] || !counts(context, d))
            continue;
        reaches[(from * n) + to] = true;
        if (own && own == o->scratch_of[d->to - o->scop->accesses] && own->depth > bound_below)
            reaches[(to * n) + from] = true;
    }
    for (size_t via = 0; via < n; via++)
        for (size_t from = 0; from < n; from++)
            for (size_t to = 0; to < n && reaches[(from * n) + via]; to++)
                reaches[(from * n) + to] |= reaches[(via * n) + to];
    return reaches;
}

int c_components(const item_order *o, statement_set set, dependence_filter *counts, const void *context,
                 int bound_below, statement_set **components)
{
    const int first = o->item->first, n = o->item->end - first;
    const bool *reaches = closure(o, set, counts, context, bound_below);
#define REACHES(from, to) reaches[((set.members[from] - first) * n) + set.members[to] - first]
    bool *placed = ARENA_NEW(o->scop->arena, bool, set.count);
    *components = ARENA_NEW(o->scop->arena, statement_set, set.count);
    int count = 0;
    for (int next = 0; next < set.count; next++) {
        bool is_ready = !placed[next];
        for (int other = 0; other < set.count && is_ready; other++)
            is_ready = placed[other] || !REACHES(other, next) || REACHES(next, other);
        if (!is_ready)
            continue;
        statement_set *component = &(*components)[count++];
        for (int other = 0; other < set.count; other++)
            if (other == next || (REACHES(other, next) && REACHES(next, other))) {
                placed[other] = true;
                *ARENA_PUSH(o->scop->arena, component->members, component->count) = set.members[other];
            }
        next = -1;
    }
    return count;
}
