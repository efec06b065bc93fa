/* Upper limits on the elements that a stream reaches from a tile of a space, quick enough for a search. */
#ifndef TILER_FOOTPRINT_H
#define TILER_FOOTPRINT_H

#include "tiler/space.h"
#include "tiler/stream.h"

enum { NO_SLIDE = -1 };

/* A product over the dimensions that an element determines, and over groups of axes that share the others. */
typedef struct {
    loop_set determined;
    int group_count;
    struct axis_group *groups;
} footprint_shape;

typedef struct {
    const stream *stream;
    loop_set used;                   /* the dimensions that its subscripts change with */
    loop_set halo;                   /* those of them along which neighbouring tiles may overlap */
    loop_set slidable;               /* those of the halo along which it has a window */
    footprint_shape together, alone; /* of all its references, and of one */
} footprint;

/* One for each stream. */
const footprint *footprints_make(arena *a, const space *sp, const stream_list *streams);

/* The mean over a grid of tiles, whose spans along dimension d have the mean mean[d] and reach most[d]. */
double footprint_mean(const footprint *f, const double *mean, const double *most);
/* The elements of any one tile. With a slidable dimension, also those that the tiles before it and the tiles after it
 * along that dimension both use: with room for these, a row of tiles loads each element once. */
double footprint_size(const footprint *f, const double *spans, int slide);

#endif
