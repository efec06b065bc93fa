/* Estimates of how many tiles of a box a domain touches. They guide searches, and are never printed as traffic. */
#ifndef TILER_OCCUPANCY_H
#define TILER_OCCUPANCY_H

#include "loopnest/nest.h"

/* A linear form that the domain keeps within a range. */
typedef struct {
    affine form;
    double inside; /* the share of the box that meets it */
    double growth; /* of that, for each unit by which its range is widened at both ends */
} limit_share;

limit_share limit_share_of(const nest *n, const affine *form, interval range);
/* One for each constraint, or pair of opposite ones. */
limit_share *limit_shares_of_nest(arena *a, const nest *n, int *count);

/* The share of the box in tiles that meet the limit, if the form's values over a tile differ by `spread`. */
double limit_share_touched(const limit_share *s, double spread);

#endif
