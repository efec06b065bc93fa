/* The remembered winners of tuning. A record serves every nest with the same loops, subscripts, types and expression,
 * whatever its names, on the same processor and number of threads. */
#ifndef TUNE_RECORD_H
#define TUNE_RECORD_H

#include "tiler/kernel_plan.h"

/* Equal for two kernels just if they share a record. */
const char *record_subject(arena *a, const kernel_plan *k);
/* Gives the plan its record's choices, if it has a sound one. Suits plan_options.revise. */
void record_recall(kernel_plan *k);
bool record_save(arena *a, const kernel_plan *k, hbltile_diag *diag);

#endif
