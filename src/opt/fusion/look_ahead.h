/* Memory and arithmetic overlap in a group only if each slab fetches for the next. */
#ifndef OPT_FUSION_LOOK_AHEAD_H
#define OPT_FUSION_LOOK_AHEAD_H

#include "opt/fusion/draft_group.h"

/* NULL, or for each of the member's references 0 or the elements from one slab to the next, if it prefetches those. */
const int64_t *look_ahead_offsets(arena *a, const draft_group *d, int place, const machine *m);

#endif
