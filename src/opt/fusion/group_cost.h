/* The modelled time of a draft, quick enough to rank hundreds. It knows footprints and caches, but no register tiles.
 */
#ifndef OPT_FUSION_GROUP_COST_H
#define OPT_FUSION_GROUP_COST_H

#include "opt/fusion/draft_group.h"

typedef struct {
    double seconds;
    member_range threaded; /* the depths of the bands that threads share out; none unless all members are in a band */
} group_cost;

/* Members that are in no band count as kernels of their own, on all the threads. */
group_cost group_cost_of(const draft_group *d, const machine *on, int threads);

#endif
