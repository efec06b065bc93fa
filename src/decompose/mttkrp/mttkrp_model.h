/* What a walk over a tree costs, from the tensor's exact fibre counts and from how skewed its modes are. */
#ifndef DECOMPOSE_MTTKRP_MTTKRP_MODEL_H
#define DECOMPOSE_MTTKRP_MTTKRP_MODEL_H

#include "decompose/mttkrp/fibre_counts.h"
#include "decompose/mttkrp/row_kernels.h"

typedef struct {
    int first, end;
} mode_range;

typedef enum {
    COST_ENTRY,
    COST_FIBRE,
    COST_BRANCH,      /* fibres whose end is not foreseen */
    COST_OPERAND,     /* rows multiplied or added */
    COST_VECTOR,      /* their vectors */
    COST_NEAR_LINE,   /* lines that miss the first cache */
    COST_FAR_LINE,    /* lines that miss the second */
    COST_MEMORY_LINE, /* lines that miss them all */
    COST_DIRTY_LINE,  /* far lines that are written */
    COST_STREAM_LINE, /* far lines that come in order */
    COST_LONG_LINE,   /* those of them that miss all caches */
    COST_PASSED_LINE, /* lines that one core writes, and another finds in its cache */
    COST_SOLVE,       /* vector multiply-adds of the dense steps */
    COST_REGION,      /* parallel regions */
    COST_KINDS
} cost_kind;

/* Amounts are those of one thread; the flops and bytes those of all. */
typedef struct {
    double amount[COST_KINDS];
    double flops, far_bytes;
} sweep_cost;

enum { MISS_LEVELS = 3 };

typedef struct {
    int order, rank, threads;
    int64_t entries, width, vectors, near_bytes /* of a core's second cache */;
    const int64_t *shape;
    fibre_counts fibres;
    double (*misses)[MISS_LEVELS]; /* of each mode's rows, if every entry reads one */
    int64_t last_cache_bytes;
} mttkrp_model;

/* The tensor is canonical. */
mttkrp_model mttkrp_model_of(arena *a, const coo *t, const machine *m, int rank, int threads);

/* A tree over the tensor, or over the semi-sparse one that is left of it in some modes. */
typedef struct {
    mode_range source;
    int lead, cut;   /* the lead counts from the source's first mode */
    sweep_cost walk; /* if every level were an operand */
} tree_shape;

int64_t mttkrp_model_rows(const mttkrp_model *model, mode_range modes);
/* With the cheapest cut, if that is 0. */
tree_shape mttkrp_model_tree(const mttkrp_model *model, mode_range source, int lead, int cut);
int64_t mttkrp_model_tree_bytes(const mttkrp_model *model, const tree_shape *tree);
double mttkrp_model_build_seconds(const mttkrp_model *model, const tree_shape *tree);
/* The walk that gives one mode, or else the tree's upper levels, and the threads that share it. */
sweep_cost mttkrp_model_walk(const mttkrp_model *model, const tree_shape *tree, mode_range target, int *parts);
/* The solves and Gram matrices of a sweep. */
sweep_cost mttkrp_model_dense_steps(const mttkrp_model *model);
bool mttkrp_model_is_far(const mttkrp_model *model, int mode);

void sweep_cost_add(sweep_cost *sum, const sweep_cost *term, double times);
double sweep_cost_seconds(const sweep_cost *cost);

#endif
