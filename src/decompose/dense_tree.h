/* The MTTKRPs of a dense tensor, by generated kernels. A dimension tree halves the modes again and again: each step
 * multiplies what is left of the tensor by the Khatri-Rao product of the other half's factors. So a sweep passes over
 * the tensor twice, whatever its order. */
#ifndef DECOMPOSE_DENSE_TREE_H
#define DECOMPOSE_DENSE_TREE_H

#include "decompose/decomposition.h"
#include "dist/span.h"
#include "exec/executor.h"

typedef struct {
    mode_range source, target;
    int group_count;
    mode_range *groups; /* the other modes of the source, in runs that each become a Khatri-Rao product */
    const char *statement;
    executor *executor;
    int64_t source_offset, target_offset; /* among the kept numbers */
    double flops, seconds;                /* of the last run */
} dense_step;

typedef struct dense_tree {
    const void *data;
    dtype type;
    bool column_major;
    const int *shuffled; /* the modes in the order of memory, if that is neither theirs nor its reverse */
    int step_count;
    dense_step *steps;
    double *kept, *products;
    int64_t bytes; /* of those two */
    bool memoized;
    const char *notice;
} dense_tree;

/* Readies the decomposition for a tensor, or over ranks for this one's `box` of it. The data must outlive it. `axes`
 * has the modes in the order of memory, the outermost first, or is NULL for their own. */
bool dense_tree_make(cp *d, const void *data, dtype type, const int *axes, const span *box, hbltile_diag *diag);
/* Replaces the mode's factor by its MTTKRP. Modes come in order from the first. Not collective. */
bool dense_tree_run(const cp *d, int mode, hbltile_diag *diag);
/* Freeing NULL does nothing. */
void dense_tree_free(dense_tree *tree);

#endif
