/* From the syntax of symmetries to arrays, values and statements. */
#ifndef LANG_LOWER_LOWER_SYMMETRY_H
#define LANG_LOWER_LOWER_SYMMETRY_H

#include "lang/lower/scope.h"
#include "loopnest/symmetry.h"

/* Those of a declaration, whose array has its shape. */
bool lower_symmetries(scope *s, const clause *c);
/* An array that a `for` fills row by row across a group has its symmetry only after the outermost block. */
void lower_unfinished_arrays(scope *s);

/* A value of a new array like this one, without symmetry. */
const value *lower_plain_twin(scope *s, const symbol *owner, const array *like);
/* Adds the nests that average `v` over the group of `by`, whose axes it has from `first_axis` on. The mean is a value
 * of `into`, or if that is NULL of a new array. NULL on failure. */
const value *lower_projection(scope *s, const symbol *owner, const value *v, const array *by, int first_axis,
                              const array *into);

#endif
