/* Fewer multiplications for sliding sums, at the price of errors that are relative to a tile's largest numbers. */
#ifndef OPT_WINOGRAD_WINOGRAD_H
#define OPT_WINOGRAD_WINOGRAD_H

#include "loopnest/program.h"
#include "machine/machine.h"

/* Rewrites the nests of a program without derivatives for which the machine's time model finds that faster. Gives the
 * program itself if there are none. `constant` is NULL, or says of each input whether its transforms are made only
 * once. */
const program *winograd_apply(arena *a, const program *p, const bool *constant, const machine *m, int threads);

#endif
