/* The entries that a decomposition with a mask or another loss has to visit. */
#ifndef DECOMPOSE_ENTRYWISE_OBSERVED_H
#define DECOMPOSE_ENTRYWISE_OBSERVED_H

#include "decompose/decomposition.h"

/* Whether that is every observed cell, and not only those that are not 0. */
bool observed_lists_zeros(const cp_settings *settings);
/* Lists them, canonical, in d->tensor_arena, and refuses values that the loss has no meaning for. `mask` is that of a
 * file, with the tensor's shape, or NULL. Over ranks it is collective, and each gets some slices of the first mode. */
bool observed_list(cp *d, const cp_tensor *tensor, const cp_tensor *mask, coo *observed, hbltile_diag *diag);

#endif
