/* C gives each operation a type, and a nest has one for all. An expression is first built as if all were double, with
 * f32() wherever C rounds to float. It is then run in f32 if that gives the same values, and else in f64. */
#ifndef CFRONT_TRANSLATE_PRECISION_H
#define CFRONT_TRANSLATE_PRECISION_H

#include "loopnest/nest.h"

/* `e`, an expression of the nest `n`, converted to float. */
const expr *c_rounded(arena *a, const nest *n, const expr *e);
/* The body that makes the nest compute `e`, and store or accumulate it as C does. */
const expr *c_body_in_one_type(arena *a, const nest *n, const expr *e);
const expr *c_without_conversions(arena *a, const expr *e);

#endif
