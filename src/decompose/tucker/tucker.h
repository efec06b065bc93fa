/* The Tucker decomposition: a small core, times a factor with orthonormal columns in each mode. */
#ifndef DECOMPOSE_TUCKER_TUCKER_H
#define DECOMPOSE_TUCKER_TUCKER_H

#include "decompose/decomposition.h"

/* The product of the other modes' ranks. Saturates. */
int64_t tucker_columns(const cp *d, int mode);
/* Refuses ranks that do not suit the shape. Not collective. */
bool tucker_check_ranks(const cp *d, hbltile_diag *diag);
/* Once the factors have their rows: for the dense tensor that the decomposition holds, or else for these entries. */
bool tucker_make(cp *d, const coo *entries, hbltile_diag *diag);
/* Freeing NULL does nothing. */
void tucker_free(struct tucker *t);

#endif
