/* Sets of a nest's points, such as one tile, and searches in them. They serve pictures, never bounds: a search gives
 * up after a fixed amount of work, and then finds nothing. */
#ifndef TILER_POINT_SET_H
#define TILER_POINT_SET_H

#include "loopnest/counting/region.h"
#include "tiler/schedule.h"

/* A condition that is not convex: the form's residue is allowed or, without a modulus, the form is not 0. */
typedef struct {
    affine form;
    int64_t modulo;
    interval allowed;
} point_test;

typedef struct {
    region region;
    int test_count;
    point_test *tests;
} point_set;

/* The nest's domain. */
point_set point_set_of(arena *a, const nest *n);
/* The points at which the form, taken modulo `modulo` unless that is 0, has one of these values. */
point_set point_set_within(arena *a, point_set set, const affine *form, int64_t modulo, interval values);
/* The points at which the reference is inside its array. */
point_set point_set_in_array(arena *a, point_set set, const reference *r);

/* Shrinks the box toward the points; false if it finds that there are none. `open` gets the free loops of the
 * conditions that may fail somewhere in the box. */
bool point_set_settle(point_set *set, loop_set *open);
/* Finds a point near the middle. Each step takes one from the budget. */
bool point_set_find(const point_set *set, int64_t *budget, int64_t *point);
/* The least and greatest value of a form, which is taken as above; false if no point is found. */
bool point_set_range(const point_set *set, const affine *form, int64_t modulo, interval *range);

/* A typical tile inside each number of the schedule's loops, and then of the nest's own: each lies in the one before,
 * near its middle, and is a whole slab where there is one. NULL if no point is found. */
const point_set *point_set_tiles(arena *a, const nest *n, const schedule *s);

#endif
