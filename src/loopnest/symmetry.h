/* The group of signed permutations of an array's axes that its declaration generates. */
#ifndef LOOPNEST_SYMMETRY_H
#define LOOPNEST_SYMMETRY_H

#include "loopnest/fold.h"

/* `symmetric((a,i),(b,j))` is two items of width 2, with the axes a, i, b, j. */
typedef struct {
    int sign, items, width;
    uint8_t axes[ARRAY_MAX_RANK];
} axis_group;

typedef struct {
    int count;
    permutation *members;
} permutation_list;

typedef struct symmetry {
    int declared_count;
    axis_group *declared;        /* less the pairs that earlier ones imply */
    permutation_list generators; /* exchanges of two neighbouring items; none is implied by those before it */
    /* For each axis, among the members that fix the earlier axes: one for each place that they take it to, the identity
     * first. Every member is one product of an entry of each list. */
    permutation_list *cosets;
    double order;
    packing packing; /* by the whole group, unless declared groups overlap without nesting; then by a subgroup */
} symmetry;

/* The groups have distinct axes each, of matching extents. NULL if they contradict each other, so that the array could
 * only be 0. */
const symmetry *symmetry_make(arena *a, const array *of, const axis_group *groups, int count);
/* NULL unless the value is known to have its array's symmetry. */
const symmetry *symmetry_of_value(const value *v);
/* Those that some group has. */
uint32_t symmetry_axes(const symmetry *s);
/* " antisymmetric(1,2) symmetric((3,4),(5,6))", with the axes numbered from 1. */
const char *symmetry_print(arena *a, const symmetry *s);

#endif
