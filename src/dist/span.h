/* Evenly spaced places along one axis. A box has a span for each axis, and is stored dense and row-major. */
#ifndef DIST_SPAN_H
#define DIST_SPAN_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t first, step, count; /* the step is at least 1 */
} span;

static inline span span_whole(int64_t length)
{
    return (span){0, 1, length};
}

static inline int64_t span_last(span s)
{
    return s.first + (s.count - 1) * s.step;
}

/* One of so many even parts: a block of neighbours, or every parts-th place. */
span span_part(span s, int64_t parts, int64_t part, bool cyclic);
/* Which of so many blocks has this place. The step is 1. */
int64_t span_block_of(span s, int64_t parts, int64_t place);
/* Takes time in proportion to the smaller step. */
span span_intersect(span s, span t);
/* The i of `among` for which factor * i + offset is in `image`. The factor is not 0. */
span span_preimage(span image, int64_t factor, int64_t offset, span among);

/* Saturates at INT64_MAX. */
int64_t box_volume(int rank, const span *box);
/* False if they share nothing. */
bool box_intersect(int rank, const span *x, const span *y, span *both);
/* Whether the inner is not empty and lies in the outer, whose steps divide its own. */
bool box_contains(int rank, const span *outer, const span *inner);
bool box_equal(int rank, const span *x, const span *y);

#endif
