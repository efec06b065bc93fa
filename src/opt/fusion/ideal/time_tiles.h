/* Tiles that go through all the passes of a block. A point's position is the element that it writes.
 * A *record* is a statement such as `R[t,k] = u[4,k]`, whose result the block never reads. It is at the element that it
 * reads. */
#ifndef OPT_FUSION_IDEAL_TIME_TILES_H
#define OPT_FUSION_IDEAL_TIME_TILES_H

#include "opt/fusion/ideal/holdings.h"

enum { IDEAL_TILE_MAX_RANK = 4, IDEAL_TILE_MAX_STATEMENTS = 64 };

/* A block whose body has only nests, whose results have one rank but for records. */
typedef struct {
    const lifetimes *lifetimes;
    const repetition *repetition;
    int enter, count, rank;
    const ideal_nest *nests;
    double extents[IDEAL_TILE_MAX_RANK];    /* the longest of the results' axes */
    int anchors[IDEAL_TILE_MAX_STATEMENTS]; /* the reference that gives each statement its position; 0 but in a record
                                             */
} tiled_block;

typedef struct {
    tree_cost cost; /* of one run of the block */
    const affine *forms;
    const int64_t *skews;
    const int64_t *lags;                /* NULL, or that of statement s along form k at s * rank + k */
    int64_t steps[IDEAL_TILE_MAX_RANK]; /* 0 leaves a form uncut */
    bool sums_outermost;                /* in a leaf; else its first form is */
} block_tile;

typedef struct {
    int count;
    block_tile *items;
} block_tile_list;

/* The sides that are tried: the next after this one. */
static inline int64_t block_tile_next_side(int64_t side)
{
    return side + 1 + side / 48;
}

/* Skewed tiles, for stencils. */
void prisms_list(arena *a, const tiled_block *b, block_tile_list *list);
/* Tiles that stay in place, for factorizations and triangular solves. */
void resident_tiles_list(arena *a, const tiled_block *b, block_tile_list *list);

/* All the tiles of both kinds for the block that is entered at this time. There may be none. */
block_tile_list block_tiles_of(arena *a, const lifetimes *l, int enter);
void block_tile_write_part(arena *a, const lifetimes *l, int enter, const block_tile *tile, ideal_part *part);

#endif
