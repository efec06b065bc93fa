/* Finds faster kernels than the time model's choice by timing others, and remembers them. */
#ifndef TUNE_TUNER_H
#define TUNE_TUNER_H

#include "exec/plan/program_plan.h"

typedef struct {
    const nest *nest;
    int64_t uses;   /* the most times that a run uses this kernel */
    int candidates; /* that were timed, the model's choice among them; 0 if the time ran out first */
    double untuned_seconds, tuned_seconds;
} tuner_result;

/* Shares about so many seconds among the plan's kernels, by their modelled times. The plan must be as the model chose
 * it. Gives a result for each distinct kernel. */
bool tuner_run(arena *a, const program_plan *plan, double seconds, int *count, tuner_result **results,
               hbltile_diag *diag);

#endif
