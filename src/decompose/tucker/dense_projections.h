/* For each mode in turn, a dense tensor times the factors of all the other modes. The products are programs of the
 * language, which share their work in a dimension tree, so that a sweep reads the tensor twice. Not collective. */
#ifndef DECOMPOSE_TUCKER_DENSE_PROJECTIONS_H
#define DECOMPOSE_TUCKER_DENSE_PROJECTIONS_H

#include "decompose/decomposition.h"

typedef struct dense_projections dense_projections;

dense_projections *dense_projections_new(arena *a);
/* `matrix` is where each mode's product is to go: a row for each of its rows, of the other modes in their order. */
bool dense_projections_make(cp *d, dense_projections *p, double *matrix, hbltile_diag *diag);
/* Modes come in order from the first. */
bool dense_projections_run(const cp *d, const dense_projections *p, int mode, hbltile_diag *diag);
/* Freeing NULL does nothing. */
void dense_projections_free(dense_projections *p);

#endif
