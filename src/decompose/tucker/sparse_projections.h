/* For each mode, a sparse tensor times the factors of all the other modes, from a tree of fibres that the mode leads.
 * Not collective. */
#ifndef DECOMPOSE_TUCKER_SPARSE_PROJECTIONS_H
#define DECOMPOSE_TUCKER_SPARSE_PROJECTIONS_H

#include "decompose/decomposition.h"

typedef struct sparse_projections sparse_projections;

/* The entries are canonical and numbered by the factors' rows, and must outlive the result. */
sparse_projections *sparse_projections_make(cp *d, const coo *t);
/* `matrix` gets a row for each of the mode's rows, of the other modes from the next one on, and round to the first. */
void sparse_projections_run(const cp *d, const sparse_projections *p, int mode, double *matrix);

#endif
