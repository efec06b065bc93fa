/* What a datum x costs if the model is m there. Each cost is convex in m, and is half the entry's deviance. */
#ifndef DECOMPOSE_ENTRYWISE_LOSS_H
#define DECOMPOSE_ENTRYWISE_LOSS_H

#include "decompose/decomposition.h"

typedef enum {
    COST_SQUARES,  /* (m - x)^2 / 2 */
    COST_LOG_ODDS, /* log(1 + e^m) - x m: a 1 has the odds e^m */
    COST_COUNTS,   /* m - x log(m / x) - x: a Poisson count has the mean m */
    COST_ANY_COUNT /* m - x log(e^m - 1): a 1 says that such a count is not 0 (Hu, Rai and Carin, 2015) */
} entry_cost;

entry_cost loss_cost_of(const cp_settings *settings);

/* The last two are m and a rest that is 0 where x is. The sum of m over a whole tensor comes from the factors alone, so
 * its zeros need no visit. For them, the functions below leave the term m out. */
static inline bool loss_is_of_rates(entry_cost cost)
{
    return cost >= COST_COUNTS;
}

/* Some entries. */
typedef struct {
    entry_cost cost;
    int64_t count;
    const double *data, *model;
} loss_entries;

double loss_sum(loss_entries e);
/* The first derivatives by m; and the second, given the first. */
void loss_slopes(loss_entries e, double *slopes);
void loss_curvatures(loss_entries e, const double *slopes, double *curvatures);

#endif
