/* Readies a decomposition for a sparse tensor. All ranks call these. */
#ifndef DECOMPOSE_SPARSE_TENSOR_H
#define DECOMPOSE_SPARSE_TENSOR_H

#include "decompose/decomposition.h"

/* This rank's entries, in any order, in d->tensor_arena. They become those of its box: canonical, and numbered by the
 * factors' rows, which are made. */
bool sparse_tensor_take(cp *d, coo *t, hbltile_diag *diag);

/* Gives the mode's factor the ids that the entries use, and numbers the entries by its rows. Over ranks, the other two
 * arguments are those of row_routes_make. */
void sparse_tensor_number_rows(cp *d, coo *t, int mode, span layer, const int64_t *cuts);
/* Sets d->entries. */
void sparse_tensor_count(cp *d, const coo *t);
double sparse_tensor_squares(const coo *t);

#endif
