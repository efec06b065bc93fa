/* How the statements of a time loop depend on each other along one direction of their grid. */
#ifndef TILER_TIME_SKEW_H
#define TILER_TIME_SKEW_H

#include "tiler/schedule.h"

/* The statements of one pass, in order, on numbered arrays that they overwrite from pass to pass. */
typedef struct {
    int statement_count, array_count;
    const nest **statements; /* in gather form */
    const int **arrays;      /* for each statement, the number of each reference's array */
    const int *takes_from;   /* for each array, the one whose memory it has in the next pass */
} time_loop;

typedef struct {
    schedule_skew skew;
    schedule_lag *lags; /* for each statement */
} skewed_direction;

/* The statement with the most reads in all. */
int time_loop_heaviest(const time_loop *l);

/* The least skew along an axis of the heaviest statement's result. `taken` has, for each statement, the loops that
 * other directions cut. False if a dependence crosses much of the grid, as a periodic boundary's does. */
bool skew_find(arena *a, const time_loop *l, int axis, const loop_set *taken, skewed_direction *direction);

#endif
