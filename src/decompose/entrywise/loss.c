#include "decompose/entrywise/loss.h"

#include <math.h>

/* Added to a rate, so that a datum of 0 costs nothing at the rate 0. Its square is still a double. */
static const double LEAST_RATE = 1e-140;

entry_cost loss_cost_of(const cp_settings *settings)
{
    if (settings->loss == LOSS_BERNOULLI)
        return settings->nonnegative ? COST_ANY_COUNT : COST_LOG_ODDS;
    return settings->loss == LOSS_POISSON ? COST_COUNTS : COST_SQUARES;
}

static double cost_of(entry_cost cost, double x, double m)
{
    switch (cost) {
    case COST_SQUARES:
        return 0.5 * (m - x) * (m - x);
    case COST_LOG_ODDS:
        return log1p(exp(-fabs(m))) + (m > 0 ? 1 - x : -x) * m;
    case COST_COUNTS:
        return x > 0 ? x * (log(x / (m + LEAST_RATE)) - 1) : 0;
    case COST_ANY_COUNT:
        return x > 0 ? -m - log(-expm1(-m - LEAST_RATE)) : 0;
    }
    return NAN;
}

double loss_sum(loss_entries e)
{
    double sum = 0;
    for (int64_t k = 0; k < e.count; k++)
        sum += cost_of(e.cost, e.data[k], e.model[k]);
    return sum;
}

void loss_slopes(loss_entries e, double *slopes)
{
    if (e.cost == COST_SQUARES) { // NOLINT(bugprone-branch-clone): the check does not see into OpenMP loops
#pragma omp simd
        for (int64_t k = 0; k < e.count; k++)
            slopes[k] = e.model[k] - e.data[k];
    } else if (e.cost == COST_COUNTS) {
#pragma omp simd
        for (int64_t k = 0; k < e.count; k++)
            slopes[k] = -e.data[k] / (e.model[k] + LEAST_RATE);
    } else if (e.cost == COST_LOG_ODDS) {
        for (int64_t k = 0; k < e.count; k++) {
            const double sign = 1 - 2 * e.data[k];
            slopes[k] = sign / (1 + exp(-sign * e.model[k]));
        }
    } else {
        for (int64_t k = 0; k < e.count; k++)
            slopes[k] = e.data[k] > 0 ? 1 / expm1(-e.model[k] - LEAST_RATE) : 0;
    }
}

void loss_curvatures(loss_entries e, const double *slopes, double *curvatures)
{
    if (e.cost == COST_COUNTS) {
#pragma omp simd
        for (int64_t k = 0; k < e.count; k++)
            curvatures[k] = -slopes[k] / (e.model[k] + LEAST_RATE);
        return;
    }

    /* With s the slope, the other two are |s| (1 - |s|) and |s| (|s| - 1). */
    for (int64_t k = 0; k < e.count; k++)
        curvatures[k] = e.cost == COST_SQUARES ? 1 : fabs(slopes[k] * (1 - fabs(slopes[k])));
}
