/* Fits the time model to measurements. */
#ifndef MACHINE_TIME_FIT_H
#define MACHINE_TIME_FIT_H

#include "machine/time_model.h"

typedef struct {
    work done;
    double seconds;
} time_sample;

/* The weights that minimise the squared relative errors, plus `ridge` times each weight's squared relative distance
 * from the prior. The prior is first scaled to the samples' speed; it settles what they leave open. */
time_model time_fit(const time_model *prior, int count, const time_sample *samples, double ridge);
/* The root mean square of the relative errors. */
double time_fit_error(const time_model *model, int count, const time_sample *samples);

#endif
