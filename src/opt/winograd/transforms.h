/* Writes a sliding sum as transforms of tiles, one axis at a time, with a batched product between them. */
#ifndef OPT_WINOGRAD_TRANSFORMS_H
#define OPT_WINOGRAD_TRANSFORMS_H

#include "loopnest/builder.h"
#include "opt/winograd/sliding_sum.h"

typedef struct {
    builder builder;
    table matrices; /* the constants that the program has so far */
} transform_writer;

/* Adds the statements that replace the nest, for so many outputs in a tile along each axis. Constants go before all
 * blocks. */
void transforms_write(transform_writer *w, const nest *replaced, const sliding_sum *sum, const int *tiles);

#endif
