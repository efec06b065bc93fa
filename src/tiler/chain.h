/* A schedule as the search sees it: each level holds each stream at some tile, and those tiles lie one inside another.
 * Traffic depends on the tiles alone, so one chain stands for all the loop orders that lead through them. */
#ifndef TILER_CHAIN_H
#define TILER_CHAIN_H

#include "tiler/model.h"

typedef struct {
    int level, stream;
    int slide; /* the dimension along which its buffer slides, or NO_SLIDE */
} chain_link;

typedef struct {
    chain_link *links; /* the outermost first */
    int64_t *spans;    /* link j's tile spans spans[j * dim_count + d] values of dimension d */
    double cost;       /* about the sum of the logarithms of the levels' traffic; infinite if the tiles do not fit */
} chain;

/* Finds the best integer tiles for chains. */
typedef struct chain_sizer chain_sizer;

typedef enum { EFFORT_ROUGH, EFFORT_FINE } sizing_effort;

enum { EVERY_LEVEL = -1 };

/* For chains with one link for each level and stream. The capacities are read at each use. */
chain_sizer *chain_sizer_make(arena *a, const model *m, int level_count, const int64_t *capacity_bytes);
/* Allows this much more work, in units of about a nanosecond that are the same on every run. */
void chain_sizer_grant(chain_sizer *z, int64_t work);
bool chain_sizer_spent(const chain_sizer *z);

/* Starts from the chain's spans, and changes them and its cost. Spans that the level does not depend on stay. */
void chain_size(chain_sizer *z, chain *c, int level, sizing_effort effort);

/* The loops that lead through the chain's tiles down to single points. */
schedule chain_schedule(arena *a, const model *m, const chain *c, int link_count);

#endif
