/* The remembered winners of tuning. A record serves every nest with the same loops, subscripts, types and expression,
 * whatever its names, on the same processor and number of threads. */
#ifndef TUNE_RECORD_H
#define TUNE_RECORD_H

#include "tiler/kernel/kernel_plan.h"

/* Equal for two kernels just if they share a record. */
const char *record_subject(arena *a, const kernel_plan *k);
/* Gives the plan its record's choices. False if it has no sound record. */
bool record_recall(kernel_plan *k);
/* A kernel_chooser: the record if there is one, else the model's choice. That is kept with the compiled kernels, as
 * finding it would be most of the time that a cached program takes to start. */
void record_choose(kernel_plan *k);
bool record_save(arena *a, const kernel_plan *k, hbltile_diag *diag);

#endif
