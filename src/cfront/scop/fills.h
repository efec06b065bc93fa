/* Ways to fill an array without a loop, as the loops that they stand for. */
#ifndef CFRONT_SCOP_FILLS_H
#define CFRONT_SCOP_FILLS_H

#include "cfront/scop/scop.h"

/* For `memset(p, 0, n * sizeof *p)`, `memcpy` likewise, and the declaration of a vector with `= {0}`. Any other
 * statement comes back as it is. The loop's index is the function's spare symbol. */
const c_node *c_fill_as_loop(const scop *s, const c_node *n);

#endif
