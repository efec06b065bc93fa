/* Seeded random programs that are rich in what the optimizer rewrites. */
#ifndef SUPPORT_RANDOM_ALGEBRA_H
#define SUPPORT_RANDOM_ALGEBRA_H

#include "base/arena.h"

#include <stdint.h>

/* Sums of products with identities, diagonals, nested sums, functions and shifts; updates and partial writes; solves
 * with structured matrices, orthonormal factors, derivatives and blocks. Every matrix solved with is regular. */
const char *support_random_algebra(arena *a, uint64_t seed);

#endif
