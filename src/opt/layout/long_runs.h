/* A product with constant weights reads the rest of its sum in one run if the summed axes come last. So a temporary
 * that only such a product reads is made in that order, as the heads of attention are:
 *
 *   O[h,t,e] = P[h,t,s] * V[h,s,e]; Y[t,d] = O[h,t,e] * W[h,e,d]    has O[t,h,e] in its place */
#ifndef OPT_LAYOUT_LONG_RUNS_H
#define OPT_LAYOUT_LONG_RUNS_H

#include "loopnest/program.h"

/* `constant` follows the program's inputs. */
const program *long_runs_apply(arena *a, const program *p, const bool *constant);

#endif
