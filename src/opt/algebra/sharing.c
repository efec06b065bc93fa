/* No term alone gains by a more expensive order that others could share. So the terms that have a product in common are
 * planned afresh as a group, each paying only its share of what later ones want too. The result is kept if its true
 * cost is lower. Dimension trees come about in this way. */
#include "opt/algebra/sharing.h"

#include "opt/algebra/order.h"
#include "opt/algebra/plan.h"
#include "opt/algebra/search.h"

#include <limits.h>

typedef struct {
    graph *graph;
    int *leader; /* union-find over the listed tensors */
    table first_wanting;
} grouping;

static int leader_of(int *leader, int k)
{
    while (leader[k] != k)
        k = leader[k] = leader[leader[k]];
    return k;
}

/* Adds to the count of each product of two or more factors in the definition. With `groups`, the tensor, which is at
 * that place in the list, also joins the first that wanted it. */
static void want_products(graph *g, const polynomial *p, int change, grouping *groups, int place)
{
    for (const term *t = p->terms; t < p->terms + p->count; t++)
        for (factor_set set = 3; t->factor_count <= ORDER_MAX_WANTED && set < BIT(t->factor_count); set++) {
            if (!(set & (set - 1)))
                continue;
            product_record *record = graph_product_record(g, t, set, term_open_indices(t, set), true);
            record->wanted += change;
            if (!groups)
                continue;
            int **first = (int **)table_slot(&groups->first_wanting, (const void *)&record, sizeof record);
            if (!*first)
                *first = &groups->leader[place];
            groups->leader[leader_of(groups->leader, place)] =
                leader_of(groups->leader, (int)(*first - groups->leader));
        }
}

/* Joins a product to its one user where that costs nothing, since the user's own steps may not be the shared ones. */
static void fuse_private_products(graph *g, int64_t effort_limit)
{
    for (int k = 0; k < g->listed_count && g->effort < effort_limit; k++) {
        tensor *t = g->listed[k];
        if (!search_is_open(t) || t->holds != 1 || t->definition->count != 1 || t->definition->terms->factor_count < 2)
            continue;
        graph_start_trial(g);
        const checkpoint before = graph_checkpoint(g);
        bool fits = search_eliminate(g, t, NULL, false) && !t->holds && g->balance <= 1e-9 * g->fresh;
        for (int u = 0; u < t->user_count && fits; u++)
            for (int each = 0; search_is_open(t->users[u]) && each < t->users[u]->definition->count; each++)
                fits &= t->users[u]->definition->terms[each].factor_count <= ORDER_MAX_WANTED;
        if (!fits)
            graph_roll_back(g, before);
    }
}

static bool plan_again(graph *g, tensor *t)
{
    return plan_redefine(g, 1, &t, &t->definition);
}

static void plan_group(graph *g, tensor *const *members, int count, int most_sharers, int64_t effort_limit)
{
    bool planned = true;
    graph_start_trial(g);
    const checkpoint before = graph_checkpoint(g);
    for (int k = 0; k < count; k++) {
        graph_hold(g, members[k]);
        graph_hold_factors(g, members[k]->definition);
        want_products(g, members[k]->definition, 1, NULL, 0);
    }
    for (int k = 0; k < count; k++)
        graph_redefine(g, members[k], members[k]->definition, NULL);
    g->most_sharers = most_sharers;
    for (int k = 0; k < count; k++) {
        want_products(g, members[k]->definition, -1, NULL, 0);
        planned = planned && g->effort < effort_limit && plan_again(g, members[k]);
    }
    g->most_sharers = 1;
    for (int k = 0; k < count && planned && g->effort < effort_limit;
         k++) { /* a share may have been paid for that no other term took up */
        const checkpoint shared = graph_checkpoint(g);
        if (!plan_again(g, members[k]) || g->balance >= shared.balance)
            graph_roll_back(g, shared);
    }
    for (int k = 0; k < count; k++) {
        graph_release_factors(g, members[k]->definition);
        graph_release(g, members[k]);
    }
    if (!planned || g->balance >= -1e-9 * g->fresh)
        graph_roll_back(g, before);
}

void sharing_plan_together(graph *g, int64_t effort_limit)
{
    fuse_private_products(g, g->effort + (effort_limit - g->effort) / 4);
    const int count = g->listed_count;
    grouping groups = {g, ARENA_NEW(g->arena, int, count), {.arena = g->arena}};
    for (int k = 0; k < count; k++) {
        groups.leader[k] = k;
        if (search_may_plan(g->listed[k]) && g->effort < effort_limit)
            want_products(g, g->listed[k]->definition, 0, &groups, k);
    }
    tensor ***members = ARENA_NEW(g->arena, tensor **, count);
    int *sizes = ARENA_NEW(g->arena, int, count);
    for (int k = 0; k < count; k++) {
        const int leader = leader_of(groups.leader, k);
        *ARENA_PUSH(g->arena, members[leader], sizes[leader]) = g->listed[k];
    }
    /* A product that three terms want may yet serve only two. */
    const int most_sharers[] = {2, INT_MAX};
    for (int variant = 0; variant < 2; variant++)
        for (int k = 0; k < count && g->effort < effort_limit; k++)
            if (sizes[k] > 1 || (sizes[k] == 1 && search_may_plan(*members[k]) && (*members[k])->definition->count > 1))
                plan_group(g, members[k], sizes[k], most_sharers[variant], effort_limit);
}
