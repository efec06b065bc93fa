/* Seeded time loops over stencils, with sources, records, misfits and gradients. */
#ifndef SUPPORT_RANDOM_TIME_LOOP_H
#define SUPPORT_RANDOM_TIME_LOOP_H

#include "base/arena.h"
#include "machine/machine.h"

/* The small one has no gradient, and its grid is too small for time tiles. */
typedef enum { TIME_LOOP_SMALL, TIME_LOOP_FORWARD, TIME_LOOP_WITH_GRADIENT } time_loop_kind;

/* No sum is reordered in the outputs whose names start with `u` or `R`. */
const char *support_random_time_loop(arena *a, uint64_t seed, time_loop_kind kind);
/* The machine with caches of a few KiB and a very slow memory, so that a small grid is worth tiling through time. */
machine support_cramped_machine(arena *a, machine m, uint64_t seed);

#endif
