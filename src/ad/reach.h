/* A weight that is 0 only by its value must not hide an infinite slope: the slope of sqrt(x)^2 at 0 is not 0. So where
 * a slope has a pole, a guard tests the masks that the weight came through, and not the weight. */
#ifndef AD_REACH_H
#define AD_REACH_H

#include "ad/guarder.h"

/* An expression of the draft that is 0 where the element is a structural zero. It follows nests back for a
 * few steps, and tests the values that it stops at. */
const expr *reach_of_element(const guarder *g, nest *draft, const expr *read);

#endif
