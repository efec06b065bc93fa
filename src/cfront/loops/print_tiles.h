/* Tiles as C. */
#ifndef CFRONT_LOOPS_PRINT_TILES_H
#define CFRONT_LOOPS_PRINT_TILES_H

#include "cfront/loops/tiles.h"
#include "cfront/print.h"

/* Gives C for whether they have run. Only blocks of pivots may not, for want of memory. */
const char *c_print_tiles(const c_printer *p, const c_tiles *tiles);
/* Declares the scop's symbols, if it has any, as the tiles name them. */
void c_print_symbols(const c_printer *p);

#endif
