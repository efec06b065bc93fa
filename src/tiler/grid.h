/* Processor grids: each loop is cut into parts, and a rank runs one part of each. docs/ranks.md has the model. */
#ifndef TILER_GRID_H
#define TILER_GRID_H

#include "loopnest/nest.h"

enum { GRID_MAX_RANKS = 1 << 30 };

typedef struct {
    int64_t parts[NEST_MAX_LOOPS]; /* from 1 to the loop's extent */
    loop_set cyclic;               /* these are dealt out value by value; the others are cut into blocks */
} rank_grid;

typedef struct {
    int64_t ranks;
    int64_t memory_bytes;          /* of each rank, its part of the arrays included; 0 for ample */
    int64_t given[NEST_MAX_LOOPS]; /* the parts that the user has set; 0 where they are free */
} grid_request;

/* The product of the parts. */
int64_t grid_ranks(const nest *n, const rank_grid *g);

/* The grid of least traffic, for a nest with points. It uses every rank, unless the loops are too short for that, or
 * the count has so few divisors that leaving a few idle saves much. Reproducible; takes milliseconds. */
rank_grid grid_search(arena *a, const nest *n, const grid_request *request);

/* At least what the busiest rank moves; INT64_MAX if that is too much to count. Fails if the memory is too small. */
bool grid_traffic(arena *a, const nest *n, const grid_request *request, const rank_grid *g, int64_t *bytes,
                  hbltile_diag *diag);

#endif
