/* Copies of whole structures, as the assignments of their members that they stand for. */
#ifndef CFRONT_SIMPLIFY_STRUCTURES_H
#define CFRONT_SIMPLIFY_STRUCTURES_H

#include "cfront/scop/scop.h"

/* For `p = points[i]`, `box b = {x, y}` and their kin. Any other statement comes back as it is. */
const c_node *c_copy_by_members(scop *s, const c_node *n);

#endif
