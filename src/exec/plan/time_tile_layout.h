/* A time tile's schedule, in the terms of runtime_time_tile.h. */
#ifndef EXEC_PLAN_TIME_TILE_LAYOUT_H
#define EXEC_PLAN_TIME_TILE_LAYOUT_H

#include "tiler/schedule.h"

struct hbl_time_tile;

const struct hbl_time_tile *time_tile_layout(arena *a, const schedule *tile);

#endif
