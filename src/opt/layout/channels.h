/* Moves the channels of temporary arrays last, so that a network written in NCHW runs as one in NHWC. Vectors then lie
 * along the channels, whatever an image's width, and a border is the same for all their lanes.
 *
 * Only subscripts decide. In a product with a subscript `p + r`, the filter is the array that has the shorter loop and
 * not the longer, and its other loops are channels. From there the channels are followed through the program. */
#ifndef OPT_LAYOUT_CHANNELS_H
#define OPT_LAYOUT_CHANNELS_H

#include "loopnest/program.h"
#include "machine/machine.h"

/* The program itself if no array moves. `constant` is NULL, or follows the inputs. */
const program *channels_apply(arena *a, const program *p, const bool *constant);
/* The modelled time of what that changes most: the products with filters, and the filters' copies. */
double channels_seconds(arena *a, const program *p, const bool *constant_inputs, const machine *m, int threads);

#endif
