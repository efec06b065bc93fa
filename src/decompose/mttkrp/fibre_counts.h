/* How many distinct coordinates a tensor has in each run of consecutive modes, exactly. */
#ifndef DECOMPOSE_MTTKRP_FIBRE_COUNTS_H
#define DECOMPOSE_MTTKRP_FIBRE_COUNTS_H

#include "io/coo.h"

typedef struct {
    int order;
    int64_t *counts;
} fibre_counts;

/* Of a canonical tensor, in time proportional to its order and entries, and to its extents. */
fibre_counts fibre_counts_of(arena *a, const coo *t, int threads);

/* In `length` modes from `lead` on, where the first mode follows the last. */
static inline int64_t fibre_count(const fibre_counts *f, int lead, int length)
{
    return f->counts[(int64_t)lead * f->order + length - 1];
}

#endif
