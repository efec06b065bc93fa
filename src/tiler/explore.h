/* The search for a good chain in one space: which order to hold the streams in, and along what they slide. */
#ifndef TILER_EXPLORE_H
#define TILER_EXPLORE_H

#include "tiler/chain.h"

typedef struct explorer explorer;

explorer *explorer_make(arena *a, const model *m, int level_count);

/* The best chain found for the capacities, with about this much work (see chain_sizer_grant). It lives in `a`. */
chain explorer_search(arena *a, explorer *e, const int64_t *capacity_bytes, int64_t work);
/* One of its chains, with the tiles fitted to other capacities. */
chain explorer_refit(arena *a, explorer *e, const chain *start, const int64_t *capacity_bytes, int64_t work);

#endif
