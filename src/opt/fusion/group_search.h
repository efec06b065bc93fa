/* Chooses a group's bands and their steps by modelled time. */
#ifndef OPT_FUSION_GROUP_SEARCH_H
#define OPT_FUSION_GROUP_SEARCH_H

#include "loopnest/table.h"
#include "opt/fusion/bands.h"
#include "opt/fusion/group_cost.h"

typedef struct {
    found_band outermost; /* its list has all the statements that were searched, in their new order */
    draft_group draft;    /* the members of that band, with the bands inside it */
    group_cost cost;
} chosen_group;

/* The group that saves most time, among those of these statements whose outermost band cuts the value. False if none
 * saves enough. `tried` remembers the bands that have been weighed. */
bool group_search(arena *a, const draft_group *all, member_range among, const value *seed, const machine *m,
                  int threads, table *tried, chosen_group *chosen);

/* Arrays of fewer bytes cost too little to move. */
double group_min_seed_bytes(const machine *m);

#endif
