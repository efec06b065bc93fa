/* Nests and schedules for the tests of the traffic model. All memory is the arena's. */
#ifndef TILER_NESTS_H
#define TILER_NESTS_H

#include "tiler/traffic.h"

/* The last statement of a program. */
const nest *nest_from(arena *a, const char *source);
const nest *constrained(arena *a, const nest *n, affine at_least_zero);
/* Some thousands of points at most: strides, shared loops, repeated arrays, padding and constraints. */
const nest *random_nest(arena *a, uint64_t *seed);
/* Loops along indices, flattened indices, skewed forms and residues, with steps that need not divide. */
schedule random_schedule(arena *a, const nest *n, uint64_t *seed);

/* Each of these fails the test if it is refused. */
schedule schedule_from(arena *a, const nest *n, const char *tiles, const char *order);
traffic modelled(arena *a, const nest *n, const schedule *s, const tile_rules *rules, int64_t capacity_bytes);
traffic simulated(arena *a, const nest *n, const schedule *s, int64_t capacity_bytes);

/* Fails the test unless an ideal cache runs the schedule with no more loads than claimed, and the buffers fit. */
void assert_honest(arena *a, const nest *n, const schedule *s, const traffic *claimed);

#endif
