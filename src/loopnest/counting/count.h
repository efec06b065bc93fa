/* How many points a nest has, and how many elements they reach. Time does not grow with the extents beyond a cap. */
#ifndef LOOPNEST_COUNTING_COUNT_H
#define LOOPNEST_COUNTING_COUNT_H

#include "loopnest/nest.h"

/* A number proved to lie from low to high. Bounds use low, and traffic uses high. */
typedef struct {
    int64_t low, high;    /* INT64_MAX stands for "that or more" */
    bool exact;           /* low and high are the number itself */
    long double at_least; /* low, without its ceiling; past 2^64 it is good to 50 bits */
} tally;

/* The points of the domain: those of the box that meet the constraints and avoid the exclusions. */
tally count_iterations(const nest *n);
/* The points of the domain at which every reference is inside its array. */
tally count_points_in_range(const nest *n);

/* The elements that references[r] reaches from the domain. Padding is not counted. */
tally count_footprint(const nest *n, int r);
/* The elements that the listed references, all to one array, reach together. */
tally count_joint_footprint(const nest *n, const int *references, int reference_count);
/* The same for every reference to an array, the left side included. */
tally count_array_footprint(const nest *n, const array *of);

/* At least the elements that a reference reaches from any box with sides tile[l] >= 1, padding included. It is exact if
 * no two subscripts share a loop and each has at most two loops. Allocates nothing; saturates at INT64_MAX. */
int64_t count_tile_footprint(const reference *r, const int64_t *tile);

#endif
