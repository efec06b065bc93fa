/* Tiles from the dual LP, with the loop extents as limits. They are the best up to a constant factor: seeds for a
 * search on the exact cost. */
#ifndef HBL_DUAL_TILE_H
#define HBL_DUAL_TILE_H

#include "hbl/exponent.h"

/* Sets tile[l], from 1 to the loop's extent, so that the references' footprints fit the capacity together (unless not
 * even one point's do). Takes about a tenth of a millisecond. */
void hbl_dual_tile(const nest *n, int64_t capacity_bytes, int64_t *tile);

/* A parallelepiped, with as many edges as the nest has loops. */
typedef struct {
    bool skewed;                       /* some edge is not a loop's own direction */
    loop_vector edges[NEST_MAX_LOOPS]; /* independent; where possible, directions in which a reference stays the same */
    loop_vector forms[NEST_MAX_LOOPS]; /* form e changes along edge e and no other: what a schedule's loop runs along */
    int64_t steps[NEST_MAX_LOOPS];     /* the tile spans this many values of form e; it need not fit exactly */
} hbl_skewed_tile;

/* The tile whose edges follow the dual solution's subgroups. */
void hbl_dual_skewed_tile(const nest *n, int64_t capacity_bytes, hbl_skewed_tile *tile);

#endif
