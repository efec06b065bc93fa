/* Trades time for memory: arrays that wait long for their next reader are dropped, and computed again. */
#ifndef OPT_MEMORY_RECOMPUTE_H
#define OPT_MEMORY_RECOMPUTE_H

#include "loopnest/program.h"

/* Takes a program without derivatives, and gives one whose temporaries, counted roughly, fit in so many bytes wherever
 * that can be. NULL if it would take many times as long. */
const program *recompute_within(arena *a, const program *p, double bytes);

#endif
