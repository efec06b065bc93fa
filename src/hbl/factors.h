/* A nest as the segment argument sees it: the projections whose images limit a set of its points. */
#ifndef HBL_FACTORS_H
#define HBL_FACTORS_H

#include "hbl/exponent/system.h"
#include "loopnest/counting/count.h"

/* An array, however many references it has. The written one comes first. */
typedef struct {
    const array *array;
    int bytes; /* of an element */
    tally footprint;
    loop_set loops;
    bool strided;  /* a subscript tells a remainder of one of its loops */
    double serves; /* the most subscripts that share an element, which is 1 unless the array is packed */
} operand;

/* A loop under a stride is split, as stride * quotient + remainder, which shows that `stride*p + r` tells two things.
 */
typedef struct {
    int64_t extent;         /* of the box around the points */
    int64_t stride;         /* 0 if the loop is not split */
    bool weighs_remainders; /* some remainders have one quotient fewer, and factors_weighted_points may use that */
} loop_split;

typedef enum { FACTOR_REFERENCE, FACTOR_LOOP, FACTOR_QUOTIENT, FACTOR_REMAINDER } factor_kind;

typedef struct {
    factor_kind kind;
    int of;       /* a reference's operand; else the loop */
    int64_t size; /* of the whole image, unless it is a reference's */
} factor;

typedef struct {
    const nest *nest;
    tally points; /* those with every reference in range; if there are none, only the operands follow */
    int operand_count;
    operand *operands;
    loop_split splits[NEST_MAX_LOOPS];
    int factor_count;
    factor *factors;
    hbl_system system; /* one map for each factor */
} factor_set;

factor_set factors_of(arena *a, const nest *n);
/* The same for a set whose nest, points and operands the caller has filled in. Only the nest's box and subscripts
 * matter, and it has points. */
void factors_complete(arena *a, factor_set *f);

/* A small c for which any points number at most c times the product of the operands' counts, each to half of its entry.
 * Each operand has one reference. */
double factors_least_constant(arena *a, factor_set *f, const int *halves);

/* Where a remainder has n quotients, not the most, m, each of its points may count as (m / n)^t, t being the weight of
 * the quotient. Gives a lower limit on all the points so counted, and the most that one of them counts. */
long double factors_weighted_points(const factor_set *f, const double *weights, double *heaviest);
/* The size of an image; for a quotient, one that stands for that weighting when t is 1/2. */
double factors_typical_size(const factor_set *f, const factor *x);

#endif
