/* The coordinates in which a schedule's tiles are boxes. */
#ifndef TILER_SPACE_H
#define TILER_SPACE_H

#include "tiler/traffic.h"

typedef struct {
    affine form;      /* as a schedule spells it */
    loop_set loops;   /* those of the form that take more than one value */
    int64_t size;     /* of the form's range over the box */
    int64_t multiple; /* a held tile spans a multiple of this, or all of the size */
    bool flat;        /* the form numbers the points of several loops in mixed radix, and no other form has them */
    int64_t start;    /* where a single loop's slabs start, given the constraints; -1 if that is not known */
} dimension;

/* The dimensions are independent, and together they determine the point. */
typedef struct {
    const nest *nest;
    loop_set moving; /* the loops that take more than one value */
    int dim_count;
    dimension dims[NEST_MAX_LOOPS];
    /* A loop outside the flat dimensions is this function of the others' forms, over the denominator. */
    affine loop_value[NEST_MAX_LOOPS];
    int64_t denominator;
    bool skewed; /* some dimension is neither flat nor one loop */
} space;

/* Takes as many of the schedule's forms as are independent, and completes them with single loops. The result does not
 * depend on the order of independent forms. The nest's box is not empty. */
const space *space_make(arena *a, const nest *n, const schedule *s, const tile_rules *rules);
/* The dimension that a loop cuts, or -1 if its form is none of them. */
int space_dimension(const space *sp, const schedule_loop *cut);
/* Whether the value of loop l depends on that of dimension d. */
bool space_loop_follows(const space *sp, int l, int d);
/* The loop, of a set that is not empty, that has the least coefficient. */
int lowest_digit(const affine *form, loop_set among);
/* The number of values in the range of a loop's form. */
int64_t schedule_loop_range(const schedule_loop *cut, const nest *n);

/* At least the cells that hold a point of the domain, in the grid that cuts dimension d into slabs of steps[d]. */
double space_occupied_cells(const space *sp, const int64_t *steps);

#endif
