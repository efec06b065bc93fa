/* Cheaper orders for max and min reductions, where the body's operation distributes over them, and for sums with
 * constraints. */
#ifndef OPT_ORDER_SEMIRING_H
#define OPT_ORDER_SEMIRING_H

#include "opt/optimize.h"

/* As optimize_algebra, for the nests that it leaves alone. Gives the program itself if nothing pays. */
const program *semiring_order(arena *a, const program *p, optimize_options options);

#endif
