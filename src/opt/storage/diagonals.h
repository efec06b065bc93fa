/* Jacobians and Hessians on a pattern, without the axes along which they are diagonal. */
#ifndef OPT_STORAGE_DIAGONALS_H
#define OPT_STORAGE_DIAGONALS_H

#include "loopnest/program.h"

/* Whether a derivative computes an identity under a `stored` condition, where the optimizer cannot see it. */
bool diagonals_are_hidden(const block *b);
/* For a program whose storage is not yet chosen. The results are the same. */
const program *diagonals_compact(arena *a, const program *p);

#endif
