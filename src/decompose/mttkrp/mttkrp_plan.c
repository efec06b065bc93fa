#include "decompose/mttkrp/mttkrp_plan.h"

#include "base/integer.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    mttkrp_plan *plan;
    const mttkrp_model *model;
    const mode_range *next, *end; /* the kept ranges that have no node yet */
} builder;

/* A tree that would serve one leaf. */
typedef struct {
    int node;
    double gain; /* seconds of a sweep for each byte */
} offer;

static bool is_leaf(const dimension_node *node)
{
    return node->modes.end - node->modes.first == 1;
}

static double walk_seconds(const mttkrp_model *model, const tree_shape *tree, mode_range target)
{
    int parts;
    const sweep_cost cost = mttkrp_model_walk(model, tree, target, &parts);
    return sweep_cost_seconds(&cost);
}

static void add_nodes(builder *b, int parent)
{
    mttkrp_plan *plan = b->plan;
    const dimension_node above = plan->nodes[parent];
    const int64_t offset = parent ? above.offset + mttkrp_model_rows(b->model, above.modes) : 0;
    plan->kept_rows = max64(plan->kept_rows, offset);
    for (int mode = above.modes.first; mode < above.modes.end;) {
        const bool kept = b->next != b->end && b->next->first == mode;
        const mode_range modes = kept ? *b->next++ : (mode_range){mode, mode + 1};
        plan->nodes[plan->node_count++] = (dimension_node){.modes = modes, .parent = parent, .offset = offset};
        if (kept)
            add_nodes(b, plan->node_count - 1);
        mode = modes.end;
    }
}

/* For a node whose children are all leaves, and so follow it. */
static tree_shape best_single_tree(const mttkrp_model *model, mode_range source)
{
    tree_shape best = {0};
    double least = INFINITY;
    for (int lead = 0; lead < source.end - source.first; lead++) {
        const tree_shape tree = mttkrp_model_tree(model, source, lead, 0);
        double seconds = mttkrp_model_build_seconds(model, &tree) / PLAN_SWEEPS;
        for (int mode = source.first; mode < source.end; mode++)
            seconds += walk_seconds(model, &tree, (mode_range){mode, mode + 1});
        if (lead == 0 || seconds < least) {
            least = seconds;
            best = tree;
        }
    }
    return best;
}

/* A kept child needs the tree whose fibres are its rows. Each leaf takes the best of the trees that there are. */
static void choose_trees(mttkrp_plan *plan, const mttkrp_model *model, int parent)
{
    const mode_range source = plan->nodes[parent].modes;
    const int first_tree = plan->tree_count;
    dimension_node *first = plan->nodes + parent + 1, *end = first;
    while (end < plan->nodes + plan->node_count && end->modes.end <= source.end)
        end++;
    for (dimension_node *child = first; child < end; child++)
        if (child->parent == parent && !is_leaf(child)) {
            child->tree = plan->tree_count++;
            plan->trees[child->tree] = mttkrp_model_tree(model, source, child->modes.first - source.first,
                                                         child->modes.end - child->modes.first);
        }
    if (plan->tree_count == first_tree)
        plan->trees[plan->tree_count++] = best_single_tree(model, source);
    for (dimension_node *child = first; child < end; child++) {
        double least = INFINITY;
        for (int tree = first_tree; child->parent == parent && is_leaf(child) && tree < plan->tree_count; tree++) {
            const double seconds = walk_seconds(model, &plan->trees[tree], child->modes);
            if (tree == first_tree || seconds < least) {
                least = seconds;
                child->tree = tree;
            }
        }
    }
}

static int by_falling_gain(const void *x, const void *y)
{
    const offer *a = x, *b = y;
    return a->gain != b->gain ? (a->gain < b->gain) - (a->gain > b->gain) : a->node - b->node;
}

static tree_shape own_tree(const mttkrp_plan *plan, const mttkrp_model *model, const dimension_node *leaf)
{
    const mode_range source = plan->nodes[leaf->parent].modes;
    return mttkrp_model_tree(model, source, leaf->modes.first - source.first, 0);
}

static void add_own_trees(mttkrp_plan *plan, const mttkrp_model *model, tree_policy policy, int64_t memory_bytes)
{
    offer offers[COO_MAX_ORDER];
    size_t count = 0;
    for (int n = 1; n < plan->node_count; n++) {
        const dimension_node *node = &plan->nodes[n];
        const tree_shape *shared = &plan->trees[node->tree];
        if (!is_leaf(node) || shared->source.first + shared->lead == node->modes.first)
            continue;
        const tree_shape own = own_tree(plan, model, node);
        const double gain = walk_seconds(model, shared, node->modes) - walk_seconds(model, &own, node->modes) -
                            mttkrp_model_build_seconds(model, &own) / PLAN_SWEEPS;
        if (gain > 0 || policy == TREES_ALL)
            offers[count++] = (offer){n, gain / (double)(1 + mttkrp_model_tree_bytes(model, &own))};
    }
    qsort(offers, count, sizeof *offers, by_falling_gain);
    for (const offer *o = offers; o < offers + count; o++) {
        const tree_shape own = own_tree(plan, model, &plan->nodes[o->node]);
        const int64_t bytes = saturating_add(plan->optional_bytes, mttkrp_model_tree_bytes(model, &own));
        if (bytes > memory_bytes && policy != TREES_ALL)
            continue;
        plan->optional_bytes = bytes;
        plan->nodes[o->node].tree = plan->tree_count;
        plan->trees[plan->tree_count++] = own;
    }
}

static void sum_up(mttkrp_plan *plan, const mttkrp_model *model)
{
    plan->cost = mttkrp_model_dense_steps(model);
    for (dimension_node *node = plan->nodes + 1; node < plan->nodes + plan->node_count; node++) {
        const tree_shape *tree = &plan->trees[node->tree];
        const sweep_cost cost = mttkrp_model_walk(model, tree, node->modes, &node->parts);
        sweep_cost_add(&plan->cost, &cost, 1);
        if (tree->source.first + tree->lead != node->modes.first)
            plan->private_rows = max64(plan->private_rows, (node->parts - 1) * model->shape[node->modes.first]);
    }
    for (int tree = 0; tree < plan->tree_count; tree++)
        plan->build_seconds += mttkrp_model_build_seconds(model, &plan->trees[tree]);
    plan->seconds = sweep_cost_seconds(&plan->cost);
    plan->bytes = saturating_add(plan->optional_bytes, mttkrp_model_tree_bytes(model, plan->trees) +
                                                           plan->private_rows * model->width * (int64_t)sizeof(double));
}

void mttkrp_plan_make(mttkrp_plan *plan, const mttkrp_model *model, kept_ranges kept, tree_policy policy,
                      int64_t memory_bytes)
{
    *plan = (mttkrp_plan){.nodes = plan->nodes, .trees = plan->trees, .node_count = 1};
    plan->nodes[0] = (dimension_node){.modes = {0, model->order}, .parent = -1};
    add_nodes(&(builder){plan, model, kept.ranges, kept.ranges + kept.count}, 0);
    for (int node = 0; node < plan->node_count; node++)
        if (!is_leaf(&plan->nodes[node]))
            choose_trees(plan, model, node);
    /* Kept rows have 32-bit numbers. */
    plan->optional_bytes =
        plan->kept_rows > INT32_MAX ? INT64_MAX : plan->kept_rows * model->width * (int64_t)sizeof(double);
    for (int tree = 1; tree < plan->tree_count; tree++)
        plan->optional_bytes = saturating_add(plan->optional_bytes, mttkrp_model_tree_bytes(model, &plan->trees[tree]));
    if (policy != TREES_FEWEST)
        add_own_trees(plan, model, policy, memory_bytes);
    sum_up(plan, model);
}
