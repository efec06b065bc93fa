/* A nest under a condition such as `n <= at`, whose scalar is known only at run time, has no work past that point. So
 * its kernel is made for one chunk of the loop, and runs for as many as have any. A chunk further on is the first one
 * with the arrays' addresses advanced and the scalar reduced, since the subscripts are affine. */
#ifndef LOOPNEST_RUN_LIMIT_H
#define LOOPNEST_RUN_LIMIT_H

#include "loopnest/nest.h"

typedef struct run_limit {
    int loop, scalar; /* the first reference to it */
    int64_t reach;    /* the loop's last value with work is at most the scalar plus this */
    int64_t extent, chunk;
    int64_t advances[NEST_MAX_REFERENCES]; /* in bytes, from one chunk to the next */
} run_limit;

/* Whether the nest has such a limit, and is large enough for it to pay. */
bool run_limit_of(const nest *n, run_limit *limit);
/* The nest of the first chunk, which accumulates. */
const nest *run_limit_chunk(arena *a, const nest *n, const run_limit *limit);

#endif
