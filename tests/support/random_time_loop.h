/* Seeded time loops over stencils, with sources, records, misfits and gradients. */
#ifndef SUPPORT_RANDOM_TIME_LOOP_H
#define SUPPORT_RANDOM_TIME_LOOP_H

#include "base/arena.h"
#include "machine/machine.h"

/* No sum is reordered in the outputs whose names start with `u` or `R`. With `has_gradient` the program has one too. */
const char *support_random_time_loop(arena *a, uint64_t seed, bool has_gradient);
/* This machine with caches of a few KiB and a very slow memory, so that a small grid is worth tiling through time. */
machine support_cramped_machine(arena *a, uint64_t seed);

#endif
