/* An expensive part that several statements of a group compute alike, as a log-sum-exp and its gradient do exp(x - m),
 * is computed once, into a buffer. Outside a group that would take a whole array. */
#ifndef OPT_FUSION_SHARED_PARTS_H
#define OPT_FUSION_SHARED_PARTS_H

#include "opt/fusion/draft_group.h"

/* The list of members must have room for GROUP_MAX_STATEMENTS. A new member has the time of its first reader. */
void shared_parts_store(arena *a, draft_group *d);

#endif
