/* A schedule's traffic, counted by running its accesses through a cache. */
#ifndef TILER_SIMULATE_H
#define TILER_SIMULATE_H

#include "tiler/traffic.h"

enum {
    SIMULATE_MAX_POINTS = 1 << 24,   /* of the nest's box */
    SIMULATE_MAX_ACCESSES = 1 << 26, /* those points times the references */
    SIMULATE_MAX_ELEMENTS = 1 << 26  /* of all its arrays */
};

typedef struct {
    int line_bytes; /* a power of two, at least an element */
    int ways;       /* 0 for a fully associative cache */
} cache_shape;

/* Fails with HBLTILE_UNSUPPORTED if the nest is past a limit. simulate_schedule checks this first. */
bool simulate_check_size(const nest *n, hbltile_diag *diag);

/* The points of the domain in the schedule's order, each as its row-major number in the box. */
const uint32_t *simulate_point_order(arena *a, const nest *n, const schedule *s, int32_t *count);

/* Fills one of `ideal` and one of `lru` for each capacity, judged alone; either list may be NULL. The ideal cache holds
 * single elements and evicts the one needed farthest ahead. The other is LRU, write-allocate and write-back, with as
 * many whole sets as fit (one set of fewer ways if none does), and the arrays laid end to end from line boundaries. */
bool simulate_schedule(arena *a, const nest *n, const schedule *s, cache_shape shape, int level_count,
                       const int64_t *capacity_bytes, traffic *ideal, traffic *lru, hbltile_diag *diag);

#endif
