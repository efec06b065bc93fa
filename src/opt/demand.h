/* Computes only the part of an array that is read. A classifier that looks at one token of a transformer's last layer
 * then gets only that token's row of each product:
 *
 *   H[t,f] = X[t,d] * W[d,f]; y[k] = H[0,f] * V[f,k]    becomes the same with t of extent 1
 *
 * A value keeps the least box that holds what all its readers need, if that is at most half of it. */
#ifndef OPT_DEMAND_H
#define OPT_DEMAND_H

#include "loopnest/program.h"

const program *demand_apply(arena *a, const program *p);

#endif
