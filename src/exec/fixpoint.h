/* The end of a fixpoint's round, in the terms of runtime_fixpoint.h. */
#ifndef EXEC_FIXPOINT_H
#define EXEC_FIXPOINT_H

#include "exec/plan/program_plan.h"
#include "exec/runtime_fixpoint.h"

void fixpoint_compare(struct hbl_rounds *rounds, const array *of, const void *old, const void *now, int threads);
/* After the comparisons of the pass of this number. `allowed` is the block's tolerance. HBL_LOST comes with a
 * diagnostic, and is also for a last pass that has not settled. */
enum hbl_verdict fixpoint_judge(struct hbl_rounds *rounds, const repetition *r, int64_t pass, double allowed,
                                hbltile_diag *diag);

#endif
