/* Derivatives as nests over the loops of the nests that they pass through. */
#ifndef AD_EXPAND_H
#define AD_EXPAND_H

#include "loopnest/program.h"

/* A program with the same inputs and outputs whose statements are nests, calls and blocks, none of them dead. It shares
 * arrays, values, nests and calls with the given one, which is left as it was. The results of dead statements stay
 * among its values. Returns NULL on failure. */
program *ad_expand(arena *a, const program *p, hbltile_diag *diag);

#endif
