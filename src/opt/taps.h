/* A stencil in a time loop may be written as a short sum over its weights, as in `c[r] * u[i+r-4]`. If `u` is padded,
 * each step of that sum tests the borders. Written out tap by tap it is a map, whose interior runs without tests.
 * Without padding the sum is faster, since it has multiply-adds. */
#ifndef OPT_TAPS_H
#define OPT_TAPS_H

#include "loopnest/program.h"

const program *taps_write_out(arena *a, const program *p);

#endif
