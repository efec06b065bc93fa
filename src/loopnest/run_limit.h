/* A nest under a condition such as `n <= at`, whose scalar is known only at run time, has no work past that point. So
 * its kernel is made for one chunk of the loop, and runs for as many as have any. A chunk further on is the first one
 * with the arrays' addresses advanced and the scalar reduced, since the subscripts are affine. */
#ifndef LOOPNEST_RUN_LIMIT_H
#define LOOPNEST_RUN_LIMIT_H

#include "loopnest/nest.h"

typedef struct run_limit {
    int loop, scalar; /* the first reference to it */
    int64_t reach;    /* the loop's last value with work is at most the scalar plus this */
    /* If the limit is the nest's whole test, that holds for all values up to the scalar plus `sure`. The chunks of only
     * such values are inside. They have a kernel of their own, which `is_inside` stands for. */
    bool is_whole_test, is_inside;
    int64_t sure;
    int64_t extent, chunk;
    int64_t advances[NEST_MAX_REFERENCES]; /* in bytes, from one chunk to the next */
} run_limit;

/* Whether the nest has such a limit, and is large enough for it to pay. */
bool run_limit_of(const nest *n, run_limit *limit);
/* The nest of the first chunk, which accumulates. */
const nest *run_limit_chunk(arena *a, const nest *n, const run_limit *limit);

/* The chunks that the kernel takes are those whose first value is above the scalar plus the first number, and at most
 * the scalar plus the second. */
static inline interval run_limit_span(const run_limit *limit)
{
    const int64_t inside = limit->sure - limit->chunk + 1, none = -NEST_MAX_MAGNITUDE;
    return limit->is_inside ? (interval){none, inside} : (interval){limit->is_whole_test ? inside : none, limit->reach};
}

#endif
