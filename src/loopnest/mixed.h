/* Nests that have both f32 and integers. Each operation on reals rounds to f32, and integers stay exact until they meet
 * a real. Mostly f32 serves for both. Where it does not, the nest computes in f64 with its roundings written out. */
#ifndef LOOPNEST_MIXED_H
#define LOOPNEST_MIXED_H

#include "loopnest/nest.h"

/* Whether the nest computes in f32, and would lose digits of an integer by that. */
bool mixed_needs_f64(const nest *n);
/* A body that computes in f64, for a nest that computes in f32. It reads the same references. */
const expr *mixed_body_in_f64(arena *a, const nest *n);

#endif
