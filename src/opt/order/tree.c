#include "opt/order/tree.h"

#include <math.h>

enum { MIN_ROOM = 8 };

/* Sizes stop here, so that sums and ratios of them stay finite. */
static const double MAX_POINTS = 1e140;

void index_list_append(arena *a, index_list *list, int index)
{
    if (list->count == list->room) {
        const int *old = list->items;
        list->room = 2 * list->room + MIN_ROOM;
        list->items = ARENA_NEW(a, int, list->room);
        for (int k = 0; k < list->count; k++)
            list->items[k] = old[k];
    }
    list->items[list->count++] = index;
}

void index_list_insert(arena *a, index_list *list, int index)
{
    int at = list->count;
    while (at > 0 && list->items[at - 1] > index)
        at--;
    if (at > 0 && list->items[at - 1] == index)
        return;

    index_list_append(a, list, index);
    for (int k = list->count - 1; k > at; k--)
        list->items[k] = list->items[k - 1];
    list->items[at] = index;
}

double index_list_points(const index_list *list, const int64_t *extents)
{
    double points = 1;
    for (int k = 0; k < list->count; k++)
        points *= (double)extents[list->items[k]];
    return points < MAX_POINTS ? points : MAX_POINTS;
}

tree tree_start(arena *a, const network *n)
{
    int *holders = ARENA_NEW(a, int, n->index_count);
    for (const index_list *own = n->operands; own < n->operands + n->operand_count; own++)
        for (int k = 0; k < own->count; k++)
            holders[own->items[k]]++;

    tree t = {.arena = a, .network = n, .nodes = ARENA_NEW(a, tree_node, 2 * n->operand_count - 1)};
    for (int leaf = 0; leaf < n->operand_count; leaf++) {
        for (int k = 0; k < n->operands[leaf].count; k++) {
            const int index = n->operands[leaf].items[k];
            if (holders[index] > 1 || n->in_result[index])
                index_list_append(a, &t.nodes[leaf].open, index);
        }
        tree_price(&t, leaf);
    }
    return t;
}

void tree_copy(tree *to, const tree *from)
{
    for (int node = 0; node < tree_node_count(from); node++) {
        const tree_node *model = &from->nodes[node];
        index_list open = to->nodes[node].open;
        open.count = 0;
        for (int k = 0; k < model->open.count; k++)
            index_list_append(to->arena, &open, model->open.items[k]);
        to->nodes[node] = *model;
        to->nodes[node].open = open;
    }
    to->root = from->root;
}

void tree_price(tree *t, int node)
{
    tree_node *made = &t->nodes[node];
    made->size = index_list_points(&made->open, t->network->extents);
    if (tree_is_leaf(t, node))
        return;

    /* Both parts have each index that is summed, so it is enough to look at one. */
    const index_list *part = &t->nodes[made->parts[0]].open;
    double terms = 1;
    for (int k = 0, at = 0; k < part->count; k++) {
        while (at < made->open.count && made->open.items[at] < part->items[k])
            at++;
        if (at == made->open.count || made->open.items[at] != part->items[k])
            terms *= (double)t->network->extents[part->items[k]];
    }
    made->flops = network_pair_flops(made->size * fmin(terms, MAX_POINTS), terms > 1);
}

double tree_cost(const tree *t, double write_weight)
{
    double cost = 0;
    for (int node = t->network->operand_count; node < tree_node_count(t); node++)
        cost += t->nodes[node].flops + write_weight * t->nodes[node].size;
    return cost;
}
