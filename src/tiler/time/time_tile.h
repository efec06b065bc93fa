/* Schedules that take a piece of a grid through several passes of a time loop while it is in a cache. */
#ifndef TILER_TIME_TIME_TILE_H
#define TILER_TIME_TIME_TILE_H

#include "tiler/kernel/nest_plan.h"
#include "tiler/time/skew.h"

enum { TIME_TILE_MAX_INDICES = 3 };

typedef struct {
    const machine *machine;
    int threads;
    int64_t passes, max_passes; /* of the block, and of one tile */
    kernel_chooser *choose;
} time_tile_request;

/* The tile of least modelled time, with its leaves' kernels. NULL if whole passes would be about as fast. */
const schedule *time_tile_choose(arena *a, const time_loop *l, const time_tile_request *request);
/* Into how many parts the threads split each index. */
thread_grid time_tile_grid(const schedule *tile, int threads);

#endif
