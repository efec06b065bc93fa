/* Numbers beside f32 arrays. Constants, and the inputs that a caller gives as numbers, follow NumPy's rule for Python
 * floats: arithmetic among them is in f64, and its result is rounded where it meets an array. So (t - t0) * x[i] keeps
 * the difference of two large times, and still runs on f32 kernels. NumPy calls such scalars weak. */
#ifndef LANG_LOWER_WEAK_SCALAR_H
#define LANG_LOWER_WEAK_SCALAR_H

#include "lang/lower/resolve.h"

/* Whether no statement makes the scalar of this name from the elements of an array. */
bool weak_scalar_is_possible(const scope *s, const symbol *name);
/* Makes the statement's left side weak, if it is a new scalar that only weak ones go into. */
void weak_scalar_infer(scope *s, const resolved *statement);
/* The body of a nest that writes `target`, with its weak parts rounded by statements of their own, which are added.
 * NULL on failure. */
const expr *weak_scalars_round(scope *s, nest *draft, const array *target, const expr *body);

#endif
