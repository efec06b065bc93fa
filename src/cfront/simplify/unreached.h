/* What a scop cannot hold may still stand in a branch that its sizes rule out: a failed `assert`, or `if (verbose) …`.
 */
#ifndef CFRONT_SIMPLIFY_UNREACHED_H
#define CFRONT_SIMPLIFY_UNREACHED_H

#include "cfront/scop/scop.h"

/* For a branch of `if (test)`: itself, or a mark that is refused unless the branch proves to have no points. */
const c_node *c_branch_or_mark(const scop *s, const c_node *test, const c_node *branch);

bool c_has_mark(const c_node *n);
/* False, with the reason, for a call with unknown effects, a construct that is not supported, or a mark. */
bool c_is_supported(arena *a, const c_node *n, hbltile_diag *diag);

#endif
