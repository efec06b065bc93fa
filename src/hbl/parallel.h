/* A proved lower bound on the bytes that the busiest of P ranks moves. docs/ranks.md has the model. */
#ifndef HBL_PARALLEL_H
#define HBL_PARALLEL_H

#include "hbl/bound.h"

typedef struct {
    int64_t bytes;     /* INT64_MAX if it is that or more */
    double real_bytes; /* the same, without that ceiling */
    bool memory_binds; /* with ample memory it would be lower */
    bool weakened;     /* as in hbl_bound */
} hbl_parallel_bound;

/* `memory_bytes` is each rank's, its part of the arrays included; 0 stands for ample. */
hbl_parallel_bound hbl_bound_on_ranks(hbl_analysis *analysis, int64_t ranks, int64_t memory_bytes);

#endif
