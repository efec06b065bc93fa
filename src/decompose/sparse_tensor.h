/* Readies a decomposition for a sparse tensor. All ranks call these. */
#ifndef DECOMPOSE_SPARSE_TENSOR_H
#define DECOMPOSE_SPARSE_TENSOR_H

#include "decompose/decomposition.h"

/* This rank's entries, in any order, in d->tensor_arena. They are used up. */
bool sparse_tensor_take(cp *d, coo *t, hbltile_diag *diag);

#endif
