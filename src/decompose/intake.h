/* Chooses the method that the settings call for, and readies it for the tensor. */
#ifndef DECOMPOSE_INTAKE_H
#define DECOMPOSE_INTAKE_H

#include "decompose/decomposition.h"

/* The decomposition has its shape. A dense tensor's data must outlive it. `mask` is that of a
 * file, or NULL. Collective. */
bool intake_tensor(cp *d, cp_tensor *tensor, const cp_tensor *mask, hbltile_diag *diag);

#endif
