/* A register tile without a sum or a test. It needs no loop, and no accumulators but to hold its results. */
#ifndef CODEGEN_LOWER_TILE_MAP_H
#define CODEGEN_LOWER_TILE_MAP_H

#include "codegen/lower/tile.h"

/* Computes the tile and stores it. */
void tile_map(tile *t);

#endif
