/* A first tree for a network. The varied form follows Gray and Kourtis, "Hyper-optimized tensor network contraction"
 * (2021): a weight on the sizes of the parts, and noise. A large weight grows one cluster, which suits chains and
 * ladders; a small one merges small tensors everywhere first, which suits irregular graphs. */
#include "base/random.h"
#include "opt/order/tree.h"

#include <limits.h>
#include <math.h>

/* A tensor is paired with this many others for each index. A batch index would else make all pairs neighbours. */
enum { MAX_PARTNERS = 12 };
enum { PAIR_EFFORT = 120, INDEX_EFFORT = 4 };

static const double LEAST_WEIGHT = 0.2, GREATEST_WEIGHT = 20, LEAST_NOISE = 0.001, GREATEST_NOISE = 1;

typedef struct {
    double score;
    int one, other;
} pair;

typedef struct greedy_room {
    int **holders, *holder_counts; /* by index: the tensors that have it and are not joined yet */
    bool *joined;                  /* by node */
    int *last_partner;             /* by node: the tensor that it was last paired with */
    pair *heap;
    int pair_count, pair_room;
    index_list trial;
    double weight, noise;
} greedy_room;

static greedy_room *new_room(const tree *t)
{
    const network *n = t->network;
    greedy_room *g = ARENA_NEW(t->arena, greedy_room, 1);
    g->holders = ARENA_NEW(t->arena, int *, n->index_count);
    g->holder_counts = ARENA_NEW(t->arena, int, n->index_count);
    g->joined = ARENA_NEW(t->arena, bool, tree_node_count(t));
    g->last_partner = ARENA_NEW(t->arena, int, tree_node_count(t));

    for (const tree_node *leaf = t->nodes; leaf < t->nodes + n->operand_count; leaf++)
        for (int k = 0; k < leaf->open.count; k++)
            g->holder_counts[leaf->open.items[k]]++;
    for (int index = 0; index < n->index_count; index++)
        g->holders[index] = ARENA_NEW(t->arena, int, g->holder_counts[index]);
    return g;
}

static void push(arena *a, greedy_room *g, pair added)
{
    if (g->pair_count == g->pair_room) {
        const pair *old = g->heap;
        g->pair_room = 2 * g->pair_room + MAX_PARTNERS;
        g->heap = ARENA_NEW(a, pair, g->pair_room);
        for (int k = 0; k < g->pair_count; k++)
            g->heap[k] = old[k];
    }

    int at = g->pair_count++;
    for (; at > 0 && g->heap[(at - 1) / 2].score > added.score; at = (at - 1) / 2)
        g->heap[at] = g->heap[(at - 1) / 2];
    g->heap[at] = added;
}

static pair pop(greedy_room *g)
{
    const pair best = g->heap[0], last = g->heap[--g->pair_count];
    int at = 0;
    for (int child = 1; child < g->pair_count; child = 2 * at + 1) {
        child += child + 1 < g->pair_count && g->heap[child + 1].score < g->heap[child].score;
        if (g->heap[child].score >= last.score)
            break;
        g->heap[at] = g->heap[child];
        at = child;
    }
    g->heap[at] = last;
    return best;
}

static int item_or_end(const index_list *list, int at)
{
    return at < list->count ? list->items[at] : INT_MAX;
}

/* Other joins never change this, since a third holder of an index passes it on to what it becomes. */
static void open_after(const tree *t, const greedy_room *g, int one, int other, index_list *open)
{
    const index_list *x = &t->nodes[one].open, *y = &t->nodes[other].open;
    open->count = 0;
    for (int i = 0, j = 0; i < x->count || j < y->count;) {
        const int of_x = item_or_end(x, i), of_y = item_or_end(y, j), index = of_x < of_y ? of_x : of_y;
        if (of_x != of_y || g->holder_counts[index] > 2 || t->network->in_result[index])
            index_list_append(t->arena, open, index);
        i += of_x == index;
        j += of_y == index;
    }
}

static void offer(const tree *t, tree_search *s, int one, int other)
{
    greedy_room *g = s->greedy;
    open_after(t, g, one, other, &g->trial);
    const double size = index_list_points(&g->trial, t->network->extents);
    const double growth = size - g->weight * (t->nodes[one].size + t->nodes[other].size);

    /* On a logarithmic scale, Gumbel noise picks each pair with its Boltzmann weight. */
    double score = copysign(log1p(fabs(growth)), growth);
    if (g->noise > 0)
        score += g->noise * log(-log1p(-random_unit(&s->seed)));
    push(t->arena, g, (pair){score, one, other});
    s->effort += PAIR_EFFORT + INDEX_EFFORT * g->trial.count;
}

static void hold(const tree *t, greedy_room *g, int node)
{
    const index_list *open = &t->nodes[node].open;
    for (int k = 0; k < open->count; k++)
        g->holders[open->items[k]][g->holder_counts[open->items[k]]++] = node;
    g->joined[node] = false;
    g->last_partner[node] = node;
}

static void release(const tree *t, greedy_room *g, int node)
{
    const index_list *open = &t->nodes[node].open;
    for (int k = 0; k < open->count; k++) {
        int *holders = g->holders[open->items[k]], *count = &g->holder_counts[open->items[k]];
        int at = --*count;
        while (holders[at] != node)
            at--;
        holders[at] = holders[*count];
    }
    g->joined[node] = true;
}

/* Each pair is offered by the later of its tensors. */
static void offer_neighbours(const tree *t, tree_search *s, int node)
{
    greedy_room *g = s->greedy;
    const index_list *open = &t->nodes[node].open;
    for (int k = 0; k < open->count; k++) {
        const int *holders = g->holders[open->items[k]];
        for (int at = g->holder_counts[open->items[k]] - 1, partners = 0; at >= 0 && partners < MAX_PARTNERS; at--) {
            const int other = holders[at];
            partners += other < node;
            if (other < node && g->last_partner[other] != node) {
                g->last_partner[other] = node;
                offer(t, s, other, node);
            }
        }
    }
}

static int join(tree *t, greedy_room *g, int one, int other)
{
    tree_node *made = &t->nodes[++t->root];
    made->parts[0] = one;
    made->parts[1] = other;
    open_after(t, g, one, other, &made->open);
    tree_price(t, t->root);

    release(t, g, one);
    release(t, g, other);
    hold(t, g, t->root);
    return t->root;
}

/* Tensors that share no index are multiplied from the smallest up. */
static void join_components(tree *t, greedy_room *g)
{
    for (int node = 0; node <= t->root; node++)
        if (!g->joined[node])
            push(t->arena, g, (pair){t->nodes[node].size, node, node});
    while (g->pair_count > 1) {
        const int smallest = pop(g).one, made = join(t, g, smallest, pop(g).one);
        push(t->arena, g, (pair){t->nodes[made].size, made, made});
    }
}

static double log_uniform(uint64_t *seed, double least, double greatest)
{
    return least * pow(greatest / least, random_unit(seed));
}

void tree_join_greedily(tree *t, tree_search *s, bool varied)
{
    if (!s->greedy)
        s->greedy = new_room(t);
    greedy_room *g = s->greedy;
    g->weight = varied ? log_uniform(&s->seed, LEAST_WEIGHT, GREATEST_WEIGHT) : 1;
    g->noise = varied ? log_uniform(&s->seed, LEAST_NOISE, GREATEST_NOISE) : 0;
    g->pair_count = 0;
    for (int index = 0; index < t->network->index_count; index++)
        g->holder_counts[index] = 0;

    t->root = t->network->operand_count - 1;
    for (int leaf = 0; leaf <= t->root; leaf++)
        hold(t, g, leaf);
    for (int leaf = 0; leaf <= t->root; leaf++)
        offer_neighbours(t, s, leaf);

    while (g->pair_count) {
        const pair best = pop(g);
        if (!g->joined[best.one] && !g->joined[best.other])
            offer_neighbours(t, s, join(t, g, best.one, best.other));
    }
    join_components(t, g);
    s->effort += PAIR_EFFORT * t->network->operand_count;
}
