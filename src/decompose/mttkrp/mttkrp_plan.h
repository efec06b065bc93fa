/* How the MTTKRPs of a sweep share their work. A plan is a dimension tree: each node is what is left of the tensor in a
 * run of consecutive modes once the other modes' factors are multiplied in. The root is the tensor, a leaf is a mode's
 * MTTKRP, and the nodes between are semi-sparse and kept while their modes are updated. A node is made from its parent
 * by one walk over a tree of the parent's entries. */
#ifndef DECOMPOSE_MTTKRP_MTTKRP_PLAN_H
#define DECOMPOSE_MTTKRP_MTTKRP_PLAN_H

#include "decompose/mttkrp/mttkrp_model.h"

typedef struct {
    mode_range modes;
    int parent, tree, parts;
    int64_t offset; /* of a kept node's rows, among those that are kept */
} dimension_node;

typedef struct {
    const char *name;
    int node_count, tree_count;
    dimension_node *nodes; /* each before its children, and those in order */
    tree_shape *trees;
    int64_t kept_rows, private_rows;
    int64_t optional_bytes; /* kept rows, and all trees but the first: what a limit on memory counts */
    int64_t bytes;          /* those, the first tree, and the threads' private rows */
    sweep_cost cost;        /* of a sweep, with its dense steps */
    double seconds, build_seconds;
} mttkrp_plan;

typedef struct {
    int count, chosen;
    mttkrp_plan *plans; /* some may be past the limit */
} mttkrp_candidates;

/* The tensor has at least two modes. */
mttkrp_candidates mttkrp_candidates_of(arena *a, const mttkrp_model *model, int64_t memory_bytes);

/* The rest serves the search. */
typedef enum { TREES_FEWEST, TREES_WORTHWHILE, TREES_ALL } tree_policy;

/* Runs of two or more modes, which are nested or apart, ordered as the nodes are. */
typedef struct {
    int count;
    mode_range *ranges;
} kept_ranges;

/* Sweeps over which the building of a tree should pay: so many that it only decides between plans that are close. */
enum { PLAN_SWEEPS = 250 };

/* Chooses the trees. `plan` has room for twice as many nodes and trees as there are modes. */
void mttkrp_plan_make(mttkrp_plan *plan, const mttkrp_model *model, kept_ranges kept, tree_policy policy,
                      int64_t memory_bytes);

#endif
