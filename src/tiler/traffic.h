/* What a schedule moves through an ideal fast memory. docs/schedules.md has the model. */
#ifndef TILER_TRAFFIC_H
#define TILER_TRAFFIC_H

#include "tiler/schedule.h"

/* An architect's limits on what the fast memory may hold. Zeroed, or NULL in its place, there are none. */
typedef struct {
    int64_t multiple_of[NEST_MAX_LOOPS]; /* a held tile spans a multiple of this, or the whole loop; 0 for any */
    bool double_buffer;                  /* a tile that is ever replaced takes twice its size */
} tile_rules;

/* Byte counts are INT64_MAX if they are that or more. */
typedef struct {
    const array *array;
    int64_t load_bytes, store_bytes;
} array_traffic;

/* The buffer of some references to one array. */
typedef struct {
    int reference; /* the first of them */
    int depth;     /* it is filled inside this many loops; those past the schedule's are the nest's own, in order */
    bool slides;   /* it keeps what the next pass of the loop around it uses again */
    int64_t bytes;
} holding;

typedef struct {
    int64_t capacity_bytes, total_bytes;
    int array_count, holding_count;
    array_traffic *arrays; /* in order of first reference, so the written one is first */
    holding *holdings;     /* none in a simulation's result */
} traffic;

/* Fills one of `levels` for each capacity, judged alone: what some replacement policy needs, and never less. A larger
 * capacity never gets more. Fails if a capacity cannot hold one iteration, or the least tile that the rules allow. */
bool traffic_of_schedule(arena *a, const nest *n, const schedule *s, const tile_rules *rules, int level_count,
                         const int64_t *capacity_bytes, traffic *levels, hbltile_diag *diag);
/* The loops around the tile that a level works on, which is that of its largest buffer. */
int traffic_tile_depth(const traffic *level);

#endif
