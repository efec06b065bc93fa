/* Which of a nest's loops become one, and which are cut to a triangle. */
#ifndef OPT_STORAGE_FOLDING_H
#define OPT_STORAGE_FOLDING_H

#include "loopnest/invariance.h"

typedef struct {
    int count, free_count;      /* those of the result's loops come first, then those of summed ones */
    fold folds[NEST_MAX_LOOPS]; /* each takes the place of its first loop */
    loop_set folded;
    int triangle_count;
    affine triangles[NEST_MAX_LOOPS]; /* more constraints, on the loops that remain */
    bool only_unique;                 /* the result will be right only in the target's unique part */
    bool streams;                     /* some reference has every loop, so that nothing is reused */
} folding;

/* Of the result, only the unique part of `target` is needed; NULL stands for all. A summed fold has the sign -1 where
 * its ties add nothing, and in a sum its points count as often as the tuples that they stand for. */
folding folding_of(invariance *v, const packing *target, bool declared);
/* The number of points that add up in each element of the result. */
double folding_summed_points(const nest *n);

#endif
