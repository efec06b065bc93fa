/* The fibres of a sparse tensor that hold the most of its squares, as first guesses at components. Collective. */
#ifndef DECOMPOSE_HEAVY_FIBRES_H
#define DECOMPOSE_HEAVY_FIBRES_H

#include "decompose/decomposition.h"

/* Sets d->sparse.fibres, unless the order is high: for each mode, each fibre summed onto the rows that this rank holds.
 * The entries are numbered by those rows. */
void heavy_fibres_find(cp *d, const coo *t);
/* Fills a factor of the wide start: its first columns are the fibres, and the others from the seed. */
void heavy_fibres_seed(const cp *wide, int mode, arena *scratch);

#endif
