/* Builds the plan that the model chooses for a sparse tensor. To explain it, first times all the candidates. */
#ifndef DECOMPOSE_SPARSE_PLAN_H
#define DECOMPOSE_SPARSE_PLAN_H

#include "decompose/decomposition.h"

/* The tensor is canonical and has entries, and the factors have their rows. It is freed unless the plan shares it. */
bool sparse_plan_make(cp *d, const coo *t, hbltile_diag *diag);

#endif
