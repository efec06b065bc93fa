/* Which statements can share a loop. This decides only what is legal; group_search.h decides what pays. */
#ifndef OPT_FUSION_BANDS_H
#define OPT_FUSION_BANDS_H

#include "opt/fusion/draft_group.h"

typedef struct {
    member_range among; /* these all share `depth` bands. Those that have more stay together, outside the new one */
    int depth;
    int place, loop;    /* the band grows from this member's loop */
    double seed_bytes;  /* of the tile that it is to cut. No statement at its fringe touches only far smaller ones */
    double heavy_bytes; /* it has no statement that would read this much again for each slab */
    bool allows_halos;
    bool is_over_blocks; /* of a GPU, across which no statement may sum */
    /* Halos add up along a chain of layers. So it has only the statements that arrays like the seed tie together, and
     * those that follow them without a halo and without making anything larger. */
    bool is_short;
} band_request;

/* The members of `among` in a new order: those that run before the band, those in it, and those that must follow. */
typedef struct {
    member *members;
    member_range inside; /* in that list. These have one more band, whose number is still to be set */
    loop index;
} found_band;

/* False unless at least two statements share the loop. */
bool band_find(arena *a, const draft_group *d, const band_request *request, found_band *found);

#endif
