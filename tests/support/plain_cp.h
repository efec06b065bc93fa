/* Random sparse tensors, and MTTKRP and alternating least squares as the textbooks have them. */
#ifndef SUPPORT_PLAIN_CP_H
#define SUPPORT_PLAIN_CP_H

#include "io/coo.h"

typedef struct {
    int rank;
    int64_t width; /* of a row, at least the rank */
    double **factors, *weights;
} plain_model;

/* Canonical, with up to `count` entries. Low coordinates are the most common, so slices are skewed or empty. */
coo support_random_tensor(arena *a, uint64_t *state, int order, const int64_t *shape, int64_t count);
/* Elements lie in (-0.5, 1.5), and the weights are 1. Rows are aligned for any vector. */
plain_model support_random_model(arena *a, uint64_t *state, const coo *t, int rank, int64_t width);
/* All of its elements, in row-major order. */
double *support_dense_tensor(arena *a, const coo *t);

double *support_plain_mttkrp(arena *a, const coo *t, const plain_model *m, int mode);
/* Leaves columns of length 1. */
void support_plain_sweep(arena *a, const coo *t, plain_model *m, double ridge);
double support_plain_fit(arena *a, const coo *t, const plain_model *m);

#endif
