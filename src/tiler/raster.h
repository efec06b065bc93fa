/* The elements that sets of points reach, seen along one or two axes of an array. */
#ifndef TILER_RASTER_H
#define TILER_RASTER_H

#include "tiler/point_set.h"

/* Points, and the row and column that each reaches. To look along one axis, leave the row 0. */
typedef struct {
    point_set points;
    affine at[2];
} raster_source;

typedef struct {
    interval span[2];
} raster_patch;

/* The patches are disjoint. They are made of cells, which are single elements unless the window is too long for that.
 * Each cell in them has an element that is reached; of larger cells, one that is only grazed may be missing. */
typedef struct {
    interval window[2]; /* the least that holds all */
    bool exact;         /* the patches are just the elements reached */
    int patch_count;
    raster_patch *patches;
} raster;

/* Cuts the window into at most so many cells each way; fewer, if those take too much work. */
raster raster_make(arena *a, int source_count, const raster_source *sources, int cells);

#endif
