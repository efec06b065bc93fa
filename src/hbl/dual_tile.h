/* Tiles from the dual LP, with the loop extents as limits. They are the best up to a constant factor: seeds for a
 * search on the exact cost. */
#ifndef HBL_DUAL_TILE_H
#define HBL_DUAL_TILE_H

#include "hbl/exponent.h"

/* Sets tile[l], from 1 to the loop's extent, so that the references' footprints fit the capacity together (unless not
 * even one point's do). Takes about a tenth of a millisecond. */
void hbl_dual_tile(const nest *n, int64_t capacity_bytes, int64_t *tile);

/* The tile that attains the bound's constant is no cube. It gives the whole memory to one array's block, its face, and
 * is thin along the direction in which that block stays the same, so that the other arrays stream past. */
typedef struct {
    double area;      /* the most points of the face that the memory holds */
    double weight[2]; /* an iteration moves weight[0] / sides[0] + weight[1] / sides[1] of the other arrays */
    double min[2], max[2];
} hbl_face;

/* The sides that move the least. They exceed the area only if the shortest ones do. */
void hbl_dual_face(const hbl_face *face, double sides[2]);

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
