/* In a block, `E[i,j] = … where stored(X[i,j])` keeps the other elements from pass to pass. If E starts as zeros and X
 * does not change, those stay zeros, so E need not be carried, nor be in a derivative's snapshots. */
#ifndef OPT_STORAGE_IDLE_BASES_H
#define OPT_STORAGE_IDLE_BASES_H

#include "loopnest/program.h"

/* Changes the program's nests. */
void idle_bases_drop(arena *scratch, const program *p);

#endif
