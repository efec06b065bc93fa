/* Times plans of one kernel on arrays of made-up numbers. */
#ifndef TUNE_TRIAL_H
#define TUNE_TRIAL_H

#include "tiler/kernel/kernel_plan.h"

typedef struct {
    int count;
    void *arrays[NEST_MAX_REFERENCES]; /* one for each reference, as a kernel takes them */
    void *owned[NEST_MAX_REFERENCES];
} trial;

/* A trial needs trial_close, even if this fails. */
bool trial_open(trial *t, const nest *n, int threads, hbltile_diag *diag);
/* Compiles the plans and runs them in turns. Each gets its best time. */
bool trial_time(const trial *t, int count, const kernel_plan *plans, double *seconds, hbltile_diag *diag);
void trial_close(trial *t);

#endif
