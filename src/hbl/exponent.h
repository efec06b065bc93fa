/* The Hölder-Brascamp-Lieb exponent of a nest's subscripts, with its certificate. Extents play no part. */
#ifndef HBL_EXPONENT_H
#define HBL_EXPONENT_H

#include "hbl/fraction.h"
#include "loopnest/nest.h"

typedef struct {
    int64_t at[NEST_MAX_LOOPS]; /* in the order of the nest's loops; 0 past them */
} loop_vector;

typedef struct {
    int rank;
    const loop_vector *basis;
    fraction weight; /* in a dual solution */
} hbl_subgroup;

typedef struct {
    bool bounded; /* false if some direction changes no subscript; then only `inequality` is set */
    /* False if the nest was too large to settle. The weights are proved all the same, so `exponent` is an upper limit,
     * and the subgroups are dual feasible, with the smaller value `at_least`. */
    bool exact;
    fraction exponent, at_least;
    const fraction *weights; /* one for each reference as written */
    int subgroup_count;
    const hbl_subgroup *subgroups;
    const char *inequality; /* one line, such as "|S| ≤ |C|^(1/2) · |A|^(1/2) · |B|^(1/2)" */
} hbl_exponent;

hbl_exponent hbl_exponent_of(arena *a, const nest *n);

#endif
