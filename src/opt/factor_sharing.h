/* One factorization for all the solves and inverses of a matrix and of its transpose. */
#ifndef OPT_FACTOR_SHARING_H
#define OPT_FACTOR_SHARING_H

#include "loopnest/program.h"

/* Takes a program without derivatives. A matrix that is solved with more than once, be it in the passes of a block,
 * gets a CALL_FACTOR in the block that makes it. Only the planner, the reference and the printers take the result. */
const program *factor_sharing(arena *a, const program *p);

#endif
