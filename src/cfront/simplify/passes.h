/* Loops in closed form: what a variable gains in a pass, and how many passes there are. */
#ifndef CFRONT_SIMPLIFY_PASSES_H
#define CFRONT_SIMPLIFY_PASSES_H

#include "cfront/scop/scop.h"

/* An integer or a pointer as `root + offset`. The offset is a `long`. */
typedef struct {
    const c_node *root, *offset;
} c_sum;

c_sum c_as_sum(arena *a, const c_node *n);
/* `value + offset`, of the value's type. */
const c_node *c_moved_by(arena *a, const c_node *value, const c_node *offset);

/* The loop's start and condition have no shorthands left. Each gives a `long`, or NULL if there is no such form. */
const c_node *c_passes_so_far(const scop *s, const c_node *loop);
const c_node *c_pass_count(scop *s, const c_node *loop);
/* Whether it has a `/` or a `%` that may trap. */
bool c_divides_by_variable(const c_node *n);

#endif
