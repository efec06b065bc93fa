/* A binary contraction tree of a network, and the searches that make and improve one. */
#ifndef OPT_ORDER_TREE_H
#define OPT_ORDER_TREE_H

#include "opt/order/network.h"

typedef struct {
    int parts[2];
    index_list open; /* the indices that the result has, or an operand outside this subtree */
    double size;
    double flops; /* of this product alone */
} tree_node;

/* The first nodes are the operands, less the indices that each can sum alone. */
typedef struct {
    arena *arena;
    const network *network;
    tree_node *nodes;
    int root;
} tree;

/* What the searches of one network share. */
typedef struct {
    uint64_t seed;
    double effort;       /* roughly in nanoseconds, but counted and not timed */
    double write_weight; /* the flops that an element of an intermediate costs, beside its arithmetic */
    struct greedy_room *greedy;
    struct subtree_room *subtree;
} tree_search;

/* With its leaves alone. The network has two operands or more. */
tree tree_start(arena *a, const network *n);
void tree_copy(tree *to, const tree *from);
/* Sets the size and the flops of a node whose parts and open indices are set, at the network's present extents. */
void tree_price(tree *t, int node);
double tree_cost(const tree *t, double write_weight);

static inline int tree_node_count(const tree *t)
{
    return 2 * t->network->operand_count - 1;
}

static inline bool tree_is_leaf(const tree *t, int node)
{
    return node < t->network->operand_count;
}

/* Joins the best pair of neighbours again and again. With `varied`, "best" is weighted and blurred at random. */
void tree_join_greedily(tree *t, tree_search *s, bool varied);

/* Gives the top of a subtree, down to at most `width` parts, its best order. */
void tree_reorder_subtree(tree *t, tree_search *s, int node, int width, double negligible_cost);

#endif
