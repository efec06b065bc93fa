/* The integer points of a box that meet affine constraints, and their number. */
#ifndef LOOPNEST_COUNTING_REGION_H
#define LOOPNEST_COUNTING_REGION_H

#include "loopnest/nest.h"

/* Limits on a count. Integers below 2^64 are held exactly, and no product of extents overflows. */
typedef struct {
    long double low, high;
} amount;

typedef struct {
    int loop_count, constraint_count;
    interval box[NEST_MAX_LOOPS];
    affine *constraints; /* each is at least 0 */
} region;

#define FOR_EACH_LOOP(l, set)                                                                                          \
    for (int l = 0; l < NEST_MAX_LOOPS && (set) >> l; l++) /* NOLINT(bugprone-macro-parentheses): l is declared */     \
        if ((set) >> (l)&1)

/* The nest's domain, less the points at which one of the listed references is outside its array. */
region region_of(arena *a, const nest *n, const int *references, int reference_count);
/* Shrinks the box toward the points; false if it finds that there are none. */
bool region_tighten(region *r);

interval region_range(const region *r, const affine *f);
/* The loops that take more than one value in the box. */
loop_set region_free_loops(const region *r);
/* The free loops of a constraint, or none if it holds throughout the box. */
loop_set region_constraint_loops(const region *r, int c);
/* These loops and all that constraints tie to them. */
loop_set region_linked(const region *r, loop_set loops);
/* The loop of most values in a set that is not empty. */
int region_longest(const region *r, loop_set loops);

/* The points in these loops alone, which no constraint ties to others. */
amount region_count(const region *r, loop_set loops);
/* Limits on all the points, from at most so many pieces that have closed forms. */
amount region_count_roughly(const region *r, int64_t pieces);

static inline int64_t interval_length(interval i)
{
    return i.high - i.low + 1;
}

#endif
