/* What the constraints of a region imply about some of its loops, by Fourier-Motzkin elimination. */
#ifndef LOOPNEST_COUNTING_SHADOW_H
#define LOOPNEST_COUNTING_SHADOW_H

#include "loopnest/counting/region.h"

enum { SHADOW_MAX_PARTS = 64 };

/* The same box, with constraints on the kept loops alone that every point of the region meets. `exact`, unless it is
 * NULL, tells whether it is proved that each of the kept loops' points that meets them comes from the region. */
region shadow_of(arena *a, const region *r, loop_set kept, bool *exact);
/* Whether it is proved that the region has no points. */
bool shadow_is_empty(arena *a, const region *r);
/* The region with one more constraint. */
region shadow_with(arena *a, const region *r, const affine *at_least_zero);
/* Cuts a region into disjoint ones, at least one, that lack just the points where one of the forms is 0. Returns their
 * number, or 0 if that is past the limit. */
int shadow_cut(arena *a, const region *r, const affine *forms, int form_count, region parts[SHADOW_MAX_PARTS]);

#endif
