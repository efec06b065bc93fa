/* Derivatives as nests: a read becomes an increment over the same loops. */
#ifndef AD_EXPAND_H
#define AD_EXPAND_H

#include "loopnest/program.h"

/* A program with the same inputs and outputs whose statements are all nests, none of them dead. It shares arrays,
 * values and nests with the given one, which is left as it was. The results of dead nests stay among its values.
 * Returns NULL on failure. */
program *ad_expand(arena *a, const program *p, hbltile_diag *diag);

#endif
