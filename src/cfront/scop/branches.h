/* Rewrites of `if` that let more of it be analysed. */
#ifndef CFRONT_SCOP_BRANCHES_H
#define CFRONT_SCOP_BRANCHES_H

#include "cfront/scop/scop.h"

/* `if (test) x = a; else x = b;` as `x = test ? a : b`, which surely writes x. A shorthand needs no `else`. Any other
 * statement comes back as it is. */
const c_node *c_as_selection(const scop *s, const c_node *n);

#endif
