/* Nests that have both reals and integers. Integers stay exact until they meet a real, and in an f32 nest each
 * operation on reals rounds to f32. Mostly the nest's type serves for both. Where f32 does not, the nest computes in
 * f64 with its roundings written out; and where f64 does not, the two kinds get nests of their own. */
#ifndef LOOPNEST_MIXED_H
#define LOOPNEST_MIXED_H

#include "loopnest/builder.h"

/* Adds the nests for any parts that must be apart, and gives one for the rest that loses no digits of integers. */
nest *mixed_keep_integers(builder *b, nest *n);
/* A body that computes in f64, for a nest that computes in f32. It reads the same references. */
const expr *mixed_body_in_f64(arena *a, const nest *n);

#endif
