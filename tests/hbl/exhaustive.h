/* Searches every order of a tiny nest's points, with every choice of what to evict. */
#ifndef TESTS_HBL_EXHAUSTIVE_H
#define TESTS_HBL_EXHAUSTIVE_H

#include "loopnest/nest.h"

enum { EXHAUSTIVE_MAX_POINTS = 32 }; /* and at most 64 elements */

/* True if some execution moves fewer bytes than the limit. */
bool exhaustive_beats(const nest *n, int64_t capacity_bytes, int64_t limit_bytes);

#endif
