/* The segment argument.
 *
 * Cut any execution into n segments of S points each. If a segment touches x_j elements of array j, then feasible
 * weights give S <= prod x_j^s_j * prod size_k^t_k. That set of x is convex, so it holds the segments' mean as well.
 * Array j is brought in n x_j times, less what is resident as the segments start, and no less often than its footprint
 * F_j. The first segment starts empty and each other with at most M bytes. So with w_j bytes to an element,
 *
 *     bytes brought in >= n * min_x sum_j w_j max(x_j, F_j / n) - (n - 1) M,
 *
 * for every n and all feasible weights. The excess of that over the footprints is called the gain. */
#ifndef HBL_SEGMENTS_H
#define HBL_SEGMENTS_H

#include "hbl/factors.h"

typedef struct {
    const double *weights; /* one for each factor; proved */
    long double segments, points_each;
    const double *touched;  /* for each operand: the x that attains the minimum */
    const bool *moves_once; /* for each operand: x_j is F_j / n */
    long double gain;       /* bytes; never above the true value */
} segment_argument;

/* The gain of these weights at the best n near `segments`. */
segment_argument segments_argue(arena *a, const factor_set *f, const double *weights, long double segments,
                                double capacity);

/* The best argument that a search over n and the weights finds; its gain is 0 if it finds none. Sets *cut_short if a
 * proof of better weights took too long. */
segment_argument segments_search(arena *a, factor_set *f, double capacity, bool *cut_short);

/* The minimum over x, for the search. It counts subscripts, so a packed element as all those that it serves. */
typedef struct {
    const factor_set *factors;
    double log_points, log_segments;
    double *log_footprints, *log_bytes;
    double *log_touched; /* the result */
    bool *raised;        /* above both the operand's share of its footprint and one element */
} filling;

filling filling_of(arena *a, const factor_set *f);
/* The weights are summed by operand, and followed by the logarithm of the product of the known sizes' powers. */
void filling_solve(filling *x, const double *totals);
/* The bytes by which a segment's elements exceed its share of the footprints. */
double filling_excess(const filling *x);

#endif
