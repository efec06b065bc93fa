#include "opt/order/network.h"

#include "opt/order/contraction.h"
#include "opt/order/path.h"
#include "opt/order/tree.h"

#include <math.h>

enum {
    GREEDY_TRIALS = 6, /* for each tree that is refined */
    QUICK_WIDTH = 7,   /* of the subtrees that are reordered */
    THOROUGH_WIDTH = 10,
    MAX_IDLE_SWEEPS = 2
};

/* The search may take a part of the time that its best order would run, at some 30 flops a nanosecond. Its least length
 * is about that of planning the steps' kernels. */
static const double EFFORT_FOR_A_FLOP = 0.01, LEAST_EFFORT_FOR_AN_OPERAND = 2e5, MOST_EFFORT = 4e9;
static const double HOPELESS_FLOPS = 1e30; /* a longer search would not bring them within reach */
static const double THOROUGH_SHARE = 0.25; /* of the effort, for wide subtrees of the best tree */

static const double LEAST_GAIN = 0.01;       /* of a sweep that is not idle */
static const double NEGLIGIBLE_SHARE = 0.01; /* of the mean cost of a product */

/* Writing a large intermediate and reading it again takes as long as about this many flops for each element. */
static const double WRITE_WEIGHT = 32;
static const double MOST_FLOPS_FOR_WRITES = 1.25; /* as a multiple of the fewest found */

static const double SHRINKAGE_TO_REORDER = 2; /* of the peak, between two reorderings of a sliced tree */

static double budget(const tree *best)
{
    const double least = LEAST_EFFORT_FOR_AN_OPERAND * best->network->operand_count;
    const double flops = tree_cost(best, 0);
    return fmin(flops < HOPELESS_FLOPS ? least + EFFORT_FOR_A_FLOP * flops : least, MOST_EFFORT);
}

/* Sweeps over all subtrees until that stops paying. */
static void refine(tree *t, tree_search *s, int width, double max_effort)
{
    const int leaves = t->network->operand_count;
    double cost = tree_cost(t, s->write_weight);
    if (leaves <= CONTRACTION_MAX_EXACT) {
        tree_reorder_subtree(t, s, t->root, leaves, 0);
        return;
    }

    for (int idle = 0; idle < MAX_IDLE_SWEEPS;) {
        for (int node = leaves; node < tree_node_count(t) && s->effort < max_effort; node++)
            tree_reorder_subtree(t, s, node, width, NEGLIGIBLE_SHARE * cost / leaves);
        const double before = cost;
        cost = tree_cost(t, s->write_weight);
        idle = cost > before * (1 - LEAST_GAIN) ? idle + 1 : 0;
    }
}

static void keep_better(tree *best, tree *other)
{
    if (tree_cost(other, 0) < tree_cost(best, 0)) {
        const tree worse = *best;
        *best = *other;
        *other = worse;
    }
}

static tree search(arena *a, const network *n, tree_search *s)
{
    tree best = tree_start(a, n), round = tree_start(a, n), trial = tree_start(a, n);
    tree_join_greedily(&best, s, false);
    refine(&best, s, QUICK_WIDTH, budget(&best));

    while (n->operand_count > CONTRACTION_MAX_EXACT && s->effort < (1 - THOROUGH_SHARE) * budget(&best)) {
        tree_join_greedily(&round, s, true);
        for (int k = 1; k < GREEDY_TRIALS; k++) {
            tree_join_greedily(&trial, s, true);
            keep_better(&round, &trial);
        }
        refine(&round, s, QUICK_WIDTH, budget(&best));
        keep_better(&best, &round);
    }
    if (n->operand_count > CONTRACTION_MAX_EXACT)
        refine(&best, s, THOROUGH_WIDTH, s->effort + THOROUGH_SHARE * budget(&best));

    /* A few more flops may spare passes over large arrays, as when the gates of a circuit are fused. */
    for (s->write_weight = WRITE_WEIGHT; s->write_weight >= 1; s->write_weight /= 4) {
        tree_copy(&trial, &best);
        refine(&trial, s, QUICK_WIDTH, s->effort + THOROUGH_SHARE * budget(&best));
        if (tree_cost(&trial, 0) <= MOST_FLOPS_FOR_WRITES * tree_cost(&best, 0))
            return trial;
    }
    return best;
}

/* Lists the inner nodes, each before its parts. */
static int *from_the_top(arena *a, const tree *t, const bool *second_goes_first)
{
    int *listed = ARENA_NEW(a, int, tree_node_count(t)), *stack = ARENA_NEW(a, int, tree_node_count(t));
    int count = 0, height = 0;
    stack[height++] = t->root;
    while (height) {
        const int node = stack[--height];
        if (tree_is_leaf(t, node))
            continue;
        listed[count++] = node;
        stack[height++] = t->nodes[node].parts[second_goes_first[node]];
        stack[height++] = t->nodes[node].parts[!second_goes_first[node]];
    }
    return listed;
}

/* The inner nodes, from the last to run to the first. Of two parts, the one that needs more memory beside its own
 * result runs first, as in Sethi and Ullman's order for registers. */
static int *schedule_backward(arena *a, const tree *t)
{
    bool *second_goes_first = ARENA_NEW(a, bool, tree_node_count(t));
    double *peak = ARENA_NEW(a, double, tree_node_count(t)), *kept = ARENA_NEW(a, double, tree_node_count(t));
    const int *listed = from_the_top(a, t, second_goes_first);
    for (int k = t->network->operand_count - 2; k >= 0; k--) {
        const int node = listed[k], *parts = t->nodes[node].parts;
        second_goes_first[node] = peak[parts[1]] - kept[parts[1]] > peak[parts[0]] - kept[parts[0]];
        const int first = parts[second_goes_first[node]], second = parts[!second_goes_first[node]];
        kept[node] = t->nodes[node].size;
        peak[node] = fmax(peak[first], kept[first] + fmax(peak[second], kept[second] + kept[node]));
    }
    return from_the_top(a, t, second_goes_first);
}

/* Gives the tensor that the step makes. */
static int add_step(arena *a, const network *n, network_path *path, int count, const int *tensors)
{
    *ARENA_PUSH(a, path->steps, path->step_count) =
        (network_step){.count = count, .tensors = ARENA_COPY(a, tensors, count)};
    return n->operand_count + path->step_count - 1;
}

static network_path path_of(arena *a, const network *whole, const tree *t)
{
    network_path path = {.slice_extents = t->network->extents};
    const int *backward = schedule_backward(a, t);
    int *tensor_of = ARENA_NEW(a, int, tree_node_count(t));
    for (int k = whole->operand_count - 2; k >= 0; k--) {
        int tensors[2];
        for (int side = 0; side < 2; side++) {
            const int part = t->nodes[backward[k]].parts[side];
            if (!tree_is_leaf(t, part))
                tensors[side] = tensor_of[part];
            else if (t->nodes[part].open.count < whole->operands[part].count)
                tensors[side] = add_step(a, whole, &path, 1, &part);
            else
                tensors[side] = part;
        }
        tensor_of[backward[k]] = add_step(a, whole, &path, 2, tensors);
    }

    path_find_indices(a, whole, &path);
    path_price(whole, &path);
    return path;
}

network_path network_follow(arena *a, const network *n, int step_count, network_step *steps, double max_elements)
{
    int64_t *slice_extents = ARENA_COPY(a, n->extents, n->index_count);
    network_path path = {.step_count = step_count, .steps = steps, .slice_extents = slice_extents};
    path_find_indices(a, n, &path);
    path_price(n, &path);
    while (path.peak > max_elements && path.flops < NETWORK_MAX_FLOPS && path_halve_slices(n, &path, slice_extents))
        continue;
    path_widen_slices(n, &path, slice_extents, max_elements);
    return path;
}

network_path network_order(arena *a, const network *n, double max_elements)
{
    if (n->operand_count == 1) {
        network_path alone = {0};
        add_step(a, n, &alone, 1, &(int){0});
        return network_follow(a, n, alone.step_count, alone.steps, max_elements);
    }

    /* The tree is that of one slice. Thin indices favour other orders, so it is refined as the slices shrink. */
    int64_t *slice_extents = ARENA_COPY(a, n->extents, n->index_count);
    network slice = *n;
    slice.extents = slice_extents;
    tree_search s = {0};
    tree t = search(a, &slice, &s);
    network_path path = path_of(a, n, &t);

    double peak_when_ordered = path.peak;
    while (path.peak > max_elements && path.flops < NETWORK_MAX_FLOPS && path_halve_slices(n, &path, slice_extents)) {
        if (path.peak * SHRINKAGE_TO_REORDER > peak_when_ordered)
            continue;
        peak_when_ordered = path.peak;
        for (int node = 0; node < tree_node_count(&t); node++)
            tree_price(&t, node);
        refine(&t, &s, QUICK_WIDTH, s.effort + THOROUGH_SHARE * budget(&t));
        const network_path reordered = path_of(a, n, &t);
        if (reordered.peak <= SHRINKAGE_TO_REORDER * path.peak)
            path = reordered;
    }
    path_widen_slices(n, &path, slice_extents, max_elements);
    return path;
}
