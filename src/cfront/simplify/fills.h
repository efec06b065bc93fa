/* Ways to fill an array without a loop, as the loops that they stand for. */
#ifndef CFRONT_SIMPLIFY_FILLS_H
#define CFRONT_SIMPLIFY_FILLS_H

#include "cfront/scop/scop.h"

/* For `memset(p, 0, n * sizeof *p)`, `memcpy` likewise, and the declaration of a vector with `= {0}`. Any other
 * statement comes back as it is. */
const c_node *c_fill_as_loop(scop *s, const c_node *n);

#endif
