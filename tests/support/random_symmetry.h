/* Programs on symmetric arrays, and their twins without the declarations. */
#ifndef SUPPORT_RANDOM_SYMMETRY_H
#define SUPPORT_RANDOM_SYMMETRY_H

#include "loopnest/program.h"

/* A seeded program, each statement of which keeps its array's symmetry. */
const char *support_random_symmetry(arena *a, uint64_t seed);
/* The text without what follows the first symmetry in each declaration, that one included. */
const char *support_without_symmetry(arena *a, const char *source);
/* Random inputs that have their declared symmetries. */
void **support_symmetric_inputs(arena *a, const program *p, uint64_t seed);

#endif
