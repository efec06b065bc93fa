/* Interval arithmetic on the nests that compute with integers, which tells what type holds them exactly. */
#ifndef LOOPNEST_INTEGER_RANGE_H
#define LOOPNEST_INTEGER_RANGE_H

#include "loopnest/nest.h"

/* In doubles, so the ends may be off by a few roundings. */
typedef struct {
    double low, high;
} number_range;

typedef struct {
    number_range result;
    double largest; /* magnitude of anything that the nest computes on the way, partial sums too */
} nest_range;

number_range range_of_type(dtype type);
number_range range_union(number_range x, number_range y);
/* A division rounds down. */
number_range range_of_operation(expr_kind kind, number_range x, number_range y);
/* `of_references` has the range of what each reference reads, and first that of the base. */
nest_range range_of_integer_nest(const nest *n, const number_range *of_references);

/* Whether the nest reads integers of up to 32 bits, and compares none that it has added or multiplied. The low 32 bits
 * of its result then depend only on the low 32 bits of each step. */
bool nest_may_wrap_in_i32(const nest *n);
/* The type of a kernel's lanes: i32 for such a nest if it stores no more bits, and else nest_compute_type. */
dtype nest_lane_type(const nest *n);

#endif
