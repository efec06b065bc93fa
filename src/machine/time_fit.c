/* Tikhonov-regularised least squares, in multiples x of the prior's weights: with A[i][j] the share of sample i's time
 * that the prior puts down to work j, minimise |A x - 1|^2 + ridge * |x - 1|^2. That is strictly convex, so descent
 * along one coordinate at a time converges, and it can keep x positive, which a direct solve would not. */
#include "machine/time_fit.h"

#include <math.h>

enum { SWEEPS = 2000 };
#define MIN_MULTIPLE 0.02 /* no work is free, or the planner would spend it without limit */

static time_model scaled_to_samples(const time_model *prior, int count, const time_sample *samples)
{
    double logarithms = 0;
    for (int i = 0; i < count; i++)
        logarithms += log(samples[i].seconds / time_model_seconds(prior, &samples[i].done));
    time_model scaled = *prior;
    for (int j = 0; j < WORK_KINDS && count; j++)
        scaled.seconds[j] *= exp(logarithms / count);
    return scaled;
}

time_model time_fit(const time_model *prior, int count, const time_sample *samples, double ridge)
{
    time_model fitted = scaled_to_samples(prior, count, samples);
    double gram[WORK_KINDS][WORK_KINDS] = {{0}}, right[WORK_KINDS], x[WORK_KINDS];
    for (int j = 0; j < WORK_KINDS; j++) {
        gram[j][j] = right[j] = ridge;
        x[j] = 1;
    }
    for (int i = 0; i < count; i++) {
        double share[WORK_KINDS];
        for (int j = 0; j < WORK_KINDS; j++)
            share[j] = fitted.seconds[j] * samples[i].done.amount[j] / samples[i].seconds;
        for (int j = 0; j < WORK_KINDS; j++) {
            right[j] += share[j];
            for (int l = 0; l < WORK_KINDS; l++)
                gram[j][l] += share[j] * share[l];
        }
    }
    for (int sweep = 0; sweep < SWEEPS; sweep++)
        for (int j = 0; j < WORK_KINDS; j++) {
            double residual = right[j];
            for (int l = 0; l < WORK_KINDS; l++)
                residual -= gram[j][l] * x[l];
            x[j] = fmax(x[j] + residual / gram[j][j], MIN_MULTIPLE);
        }
    for (int j = 0; j < WORK_KINDS; j++)
        fitted.seconds[j] *= x[j];
    return fitted;
}

double time_fit_error(const time_model *model, int count, const time_sample *samples)
{
    double squares = 0;
    for (int i = 0; i < count; i++)
        squares += pow(time_model_seconds(model, &samples[i].done) / samples[i].seconds - 1, 2);
    return count ? sqrt(squares / count) : 0;
}
