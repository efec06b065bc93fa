/* Readies a decomposition for a sparse tensor. All ranks call these. */
#ifndef CP_SPARSE_TENSOR_H
#define CP_SPARSE_TENSOR_H

#include "cp/decomposition.h"

/* This rank's entries, in any order, in d->tensor_arena. They are used up. */
bool sparse_tensor_take(cp *d, coo *t, hbltile_diag *diag);

#endif
