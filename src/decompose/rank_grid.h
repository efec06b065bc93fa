/* A tensor on a grid of ranks (the medium-grained scheme; Smith and Karypis, 2016). Each mode is cut into layers, and a
 * rank holds the box where its layers meet. The ranks of a layer each answer for a block of its factor rows, so rows
 * travel only within a layer. */
#ifndef DECOMPOSE_RANK_GRID_H
#define DECOMPOSE_RANK_GRID_H

#include "decompose/decomposition.h"
#include "dist/division.h"

/* Sets d->grid. `most_rows` bounds the slices of a mode that are not empty. Not collective. */
void rank_grid_choose(cp *d, int64_t most_rows);
/* Which layer of the mode a rank is in. */
int rank_grid_layer(const cp *d, int rank, int mode);

/* For a dense tensor: layers of equal thickness, and this rank's box of them. */
division rank_grid_layout(const cp *d);
span *rank_grid_box(cp *d);
/* For a sparse one: cuts layers with equal numbers of entries, and trades the entries that this rank has, in
 * d->tensor_arena, for those of its box. */
span *rank_grid_deal(cp *d, coo *t);
/* Cuts one mode alone into a layer for each rank, with equal numbers of entries, and gives the entries of this rank's.
 * `cuts` gets where each layer starts and the last ends. Leaves a grid of one layer in each mode. */
coo rank_grid_deal_slices(cp *d, arena *a, const coo *t, int mode, int64_t *cuts);

/* For comm_all_to_all: where the parts that this rank receives start. */
int64_t *rank_grid_received_starts(cp *d, const int64_t *sent_starts);

#endif
