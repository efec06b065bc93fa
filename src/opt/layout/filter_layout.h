/* A kernel fills its vectors across small groups only if both the result and the filter have the group's index and its
 * output channel as their last two axes; see spread_operand in tiler/kernel/kernel_shape.h. A grouped convolution's
 * input gradient has the filter the other way round. */
#ifndef OPT_LAYOUT_FILTER_LAYOUT_H
#define OPT_LAYOUT_FILTER_LAYOUT_H

#include "loopnest/program.h"

/* Gives such products a transposed copy of their filter. The program itself if it has none. */
const program *filter_layout_apply(arena *a, const program *p);

#endif
