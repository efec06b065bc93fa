/* The search for a schedule that moves little through ideal fast memories. Its results are reproducible. */
#ifndef TILER_SEARCH_H
#define TILER_SEARCH_H

#include "tiler/traffic.h"

enum { SEARCH_MAX_LEVELS = 8 };

/* One schedule for all the capacities (the smallest first), and in `levels` its traffic at each. With one level, a
 * larger capacity never gives more traffic; to keep that so, the figure may be traffic_of_schedule's for a smaller
 * capacity. Fails as traffic_of_schedule does. */
bool search_schedule(arena *a, const nest *n, const tile_rules *rules, int level_count, const int64_t *capacity_bytes,
                     schedule *best, traffic *levels, hbltile_diag *diag);

/* What search_schedule gives for each of any number of capacities alone, in the time that it takes for the largest.
 * `best` and `levels` have room for `count` each. */
bool search_sweep(arena *a, const nest *n, const tile_rules *rules, int count, const int64_t *capacity_bytes,
                  schedule *best, traffic *levels, hbltile_diag *diag);

#endif
