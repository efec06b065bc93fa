/* The MTTKRPs of a sparse tensor, as a plan has them. No two threads write one row, so there are no atomics, and the
 * same plan gives the same bits. */
#ifndef DECOMPOSE_MTTKRP_MTTKRP_H
#define DECOMPOSE_MTTKRP_MTTKRP_H

#include "decompose/mttkrp/mttkrp_plan.h"

typedef struct mttkrp mttkrp;

/* Builds the trees. factors[mode] has the tensor's extent of rows, of the model's width. The tensor must outlive the
 * result if mttkrp_shares_tensor says so. `scratch` is left empty. */
mttkrp *mttkrp_build(arena *a, arena *scratch, const coo *t, const mttkrp_model *model, const mttkrp_plan *plan,
                     const row_kernels *kernels, double *const *factors);
/* The same plan on the same trees, for factors of another width. */
mttkrp *mttkrp_at_width(arena *a, const mttkrp *m, const row_kernels *kernels, int64_t width, double *const *factors);
bool mttkrp_shares_tensor(const mttkrp_plan *plan);
/* Of what was allocated, to compare with the plan's. */
int64_t mttkrp_bytes(const mttkrp *m);

/* Replaces the mode's factor by its MTTKRP, except for the addends that it notes in `rest`. Modes come in order from
 * the first, and between calls only the last one's factor may change. */
void mttkrp_run(const mttkrp *m, int mode, row_update *rest);

#endif
