/* Makes subscripts affine that have cases, quotients or remainders, by cutting up the points at which they are used. */
#ifndef CFRONT_SIMPLIFY_SUBSCRIPTS_H
#define CFRONT_SIMPLIFY_SUBSCRIPTS_H

#include "cfront/scop/index.h"

/* Takes the set. With symbols, the sizes at which it has points are no longer valid. */
bool c_has_no_points(const scop *s, isl_set *set);

/* A loop that is to count in two digits, the lower one below `base`. */
typedef struct {
    const c_node *loop;
    int64_t base;
} c_strip;

/* One step for statements without loops: the same work with an operation less in its subscripts, or under an `if` whose
 * branches can each lose one. NULL if there is none to take, or if a loop must be cut first, which `wanted` then says.
 * That may be NULL. */
const c_node *c_simpler_subscripts(c_place at, const c_node *n, bool may_branch, c_strip *wanted);
/* Changes the loop in place. A loop over time levels is unrolled, so that each level has statements of its own. */
void c_strip_loop(scop *s, c_strip strip);

#endif
