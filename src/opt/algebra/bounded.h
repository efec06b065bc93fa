/* Operands that are proved to lie from 0 to 1, or to be NaN, as exp(x - max x) does. No scaling is there to keep those
 * in range, so it may come later. */
#ifndef OPT_ALGEBRA_BOUNDED_H
#define OPT_ALGEBRA_BOUNDED_H

#include "loopnest/def_use.h"

/* Whether a part of the nest's body is so at each point of the domain. */
bool bounded_by_one(const def_use *uses, const nest *n, const expr *e);
/* The nest that sets each element of the value from at most one point, and leaves the others 0; or NULL. */
const nest *bounded_map_of(const def_use *uses, const value *v);

#endif
