/* Subtree reconfiguration (Huang et al., "Classical simulation of quantum supremacy circuits", 2020). The top of a
 * subtree is a small network of its own, whose operands are the parts below the cut. The exact search orders that, and
 * nothing else in the tree changes. */
#include "opt/order/tree.h"
#include "base/random.h"
#include "opt/order/contraction.h"

#include <math.h>
#include <stdlib.h>

enum { CUT_EFFORT = 60, INDEX_EFFORT = 15, CELL_EFFORT = 15, OFFER_EFFORT = 3 };

static const double ROUNDING = 1e-9; /* a smaller gain is none */

typedef struct {
    index_set all, open; /* groups */
    double size, cost;
    int left;
} cell;

/* Indices that the same parts have are one index to the exact search: a group. */
typedef struct subtree_room {
    int part_count, parts[CONTRACTION_MAX_EXACT];
    int inner_count, inner[CONTRACTION_MAX_EXACT]; /* the nodes above the cut, the top first */
    double cost, write_weight;                     /* of those */
    int64_t effort;

    index_list indices; /* of the parts; in ascending order only once a new order is written */
    int *holders;       /* by index: a bit for each part that has it, and one above those if the top has it */
    uint8_t *group;     /* by index */
    double extents[CONTRACTION_MAX_INDICES];
    index_set result;
    cell *cells; /* by set of parts */
} subtree_room;

static subtree_room *new_room(const tree *t)
{
    const network *n = t->network;
    subtree_room *r = ARENA_NEW(t->arena, subtree_room, 1);
    r->indices.items = ARENA_NEW(t->arena, int, n->index_count);
    r->holders = ARENA_NEW(t->arena, int, n->index_count);
    r->group = ARENA_NEW(t->arena, uint8_t, n->index_count);
    r->cells =
        ARENA_NEW(t->arena, cell, n->operand_count < CONTRACTION_MAX_EXACT ? BIT(n->operand_count) : CONTRACTION_CELLS);
    return r;
}

/* Opens the most expensive part, or at other times any, until there are `width`. */
static void cut(const tree *t, tree_search *s, int top, int width)
{
    subtree_room *r = s->subtree;
    const bool by_cost = random_bits(&s->seed) & 1;
    r->parts[0] = top;
    r->part_count = 1;
    r->inner_count = 0;
    r->cost = 0;
    while (r->part_count < width) {
        int chosen = -1;
        double highest = -1;
        for (int k = 0; k < r->part_count; k++) {
            const double rank = by_cost ? t->nodes[r->parts[k]].flops : random_unit(&s->seed);
            if (!tree_is_leaf(t, r->parts[k]) && rank > highest) {
                highest = rank;
                chosen = k;
            }
        }
        if (chosen < 0)
            break;

        const tree_node *opened = &t->nodes[r->parts[chosen]];
        r->inner[r->inner_count++] = r->parts[chosen];
        r->cost += opened->flops + s->write_weight * opened->size;
        r->parts[chosen] = opened->parts[0];
        r->parts[r->part_count++] = opened->parts[1];
    }
    s->effort += CUT_EFFORT * r->part_count;
}

static void note_holder(subtree_room *r, const index_list *open, int holder)
{
    for (int k = 0; k < open->count; k++) {
        const int index = open->items[k];
        if (!r->holders[index])
            r->indices.items[r->indices.count++] = index;
        r->holders[index] |= 1 << holder;
    }
}

/* False if there are more groups than the exact search takes. */
static bool group_indices(const tree *t, subtree_room *r)
{
    for (int k = 0; k < r->indices.count; k++)
        r->holders[r->indices.items[k]] = 0;
    r->indices.count = 0;
    for (int k = 0; k < r->part_count; k++)
        note_holder(r, &t->nodes[r->parts[k]].open, k);
    note_holder(r, &t->nodes[r->inner[0]].open, r->part_count);

    int holders_of_group[CONTRACTION_MAX_INDICES], group_count = 0;
    index_set groups_of[CONTRACTION_MAX_EXACT + 1] = {0};
    for (int k = 0; k < r->indices.count; k++) {
        const int index = r->indices.items[k];
        int group = 0;
        while (group < group_count && holders_of_group[group] != r->holders[index])
            group++;
        if (group == CONTRACTION_MAX_INDICES)
            return false;
        if (group == group_count) {
            holders_of_group[group_count++] = r->holders[index];
            r->extents[group] = 1;
            FOR_EACH_BIT (holder, (uint64_t)r->holders[index])
                groups_of[holder] |= BIT(group);
        }
        r->group[index] = (uint8_t)group;
        r->extents[group] *= (double)t->network->extents[index];
    }

    r->result = groups_of[r->part_count];
    for (unsigned set = 1; set < BIT(r->part_count); set++)
        r->cells[set].all = r->cells[set & (set - 1)].all | groups_of[__builtin_ctz(set)];
    return true;
}

static double points_of(const subtree_room *r, index_set groups)
{
    double points = 1;
    FOR_EACH_BIT (group, groups)
        points *= r->extents[group];
    return points;
}

/* A product that is as large as the present order is expensive cannot be part of a better one. */
static bool start_cell(void *context, int place, factor_set parts)
{
    subtree_room *r = context;
    cell *c = &r->cells[place];
    const bool is_product = parts & (parts - 1);
    c->open = c->all & (r->cells[first_bits(r->part_count) ^ parts].all | r->result);
    c->size = points_of(r, c->open);
    c->cost = is_product ? r->cost : 0;
    r->effort += CELL_EFFORT;
    return is_product && c->size < r->cost;
}

static void offer_cells(void *context, int place, int left, int right)
{
    subtree_room *r = context;
    cell *c = &r->cells[place];
    const double beside_flops = r->cells[left].cost + r->cells[right].cost + r->write_weight * c->size;
    r->effort += OFFER_EFFORT;
    if (beside_flops + c->size >= c->cost)
        return;

    const double terms = points_of(r, r->cells[left].open & ~c->open);
    const double cost = beside_flops + network_pair_flops(c->size * terms, terms > 1);
    if (cost < c->cost) {
        c->cost = cost;
        c->left = left;
    }
}

static int compare_indices(const void *one, const void *other)
{
    return *(const int *)one - *(const int *)other;
}

/* Gives the node of a cell. The old nodes are used again, the top for the whole. */
static int write_order(tree *t, subtree_room *r, int set, int *used)
{
    if (!(set & (set - 1)))
        return r->parts[__builtin_ctz((unsigned)set)];

    const int node = r->inner[(*used)++];
    const cell *c = &r->cells[set];
    tree_node *made = &t->nodes[node];
    made->parts[0] = write_order(t, r, c->left, used);
    made->parts[1] = write_order(t, r, set ^ c->left, used);
    made->open.count = 0;
    for (int k = 0; k < r->indices.count; k++)
        if (c->open & BIT(r->group[r->indices.items[k]]))
            index_list_append(t->arena, &made->open, r->indices.items[k]);
    tree_price(t, node);
    return node;
}

void tree_reorder_subtree(tree *t, tree_search *s, int node, int width, double negligible_cost)
{
    if (!s->subtree)
        s->subtree = new_room(t);
    subtree_room *r = s->subtree;
    do {
        cut(t, s, node, width--);
        if (r->part_count <= 2 || r->cost <= negligible_cost)
            return;
    } while (!group_indices(t, r));

    r->write_weight = s->write_weight;
    r->effort = (int64_t)INDEX_EFFORT * r->indices.count;
    const contraction c = {.factor_count = r->part_count, .context = r, .start = start_cell, .offer = offer_cells};
    const int whole = contraction_search_exactly(&c);
    s->effort += (double)r->effort;

    if (r->cells[whole].cost < r->cost * (1 - ROUNDING)) {
        qsort(r->indices.items, (size_t)r->indices.count, sizeof(int), compare_indices);
        write_order(t, r, whole, &(int){0});
    }
}
