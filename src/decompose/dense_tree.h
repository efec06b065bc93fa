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
} dense_tree;

/* Holds the tensor, whose data must outlive the decomposition, in a tree without steps, and makes the factors' rows. */
bool dense_tree_take(cp *d, const cp_tensor *tensor, hbltile_diag *diag);
bool dense_tree_make_steps(cp *d, hbltile_diag *diag);
/* The sum of the squares of a dense tensor's first so many reals. */
double dense_tree_squares(cp *d, const cp_tensor *tensor, int64_t count);
/* The mode at this place in the tensor's memory, the outermost first. */
int dense_tree_mode_at(const cp *d, int place);
/* Plans and compiles a program that runs in each sweep, on about so many points. NULL on failure. */
executor *dense_tree_compile(cp *d, const program *p, int64_t points, hbltile_diag *diag);
/* Replaces the mode's factor by its MTTKRP. Modes come in order from the first. Not collective. */
bool dense_tree_run(const cp *d, int mode, hbltile_diag *diag);
/* Freeing NULL does nothing. */
void dense_tree_free(dense_tree *tree);

#endif
