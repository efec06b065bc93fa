/* isl's scheduler skews and orders the loops, as Pluto does (Bondhugula et al., 2008), and threads take the tiles of
 * one wavefront. */
#ifndef CFRONT_LOOPS_SKEWED_H
#define CFRONT_LOOPS_SKEWED_H

#include "cfront/loops/order.h"

/* NULL if no order has tiles for the largest statement. */
const c_code *c_skewed_tiles(const c_tile_request *request);

#endif
