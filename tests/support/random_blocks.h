/* Seeded programs of nested blocks, each with a twin whose passes are written out one by one. */
#ifndef SUPPORT_RANDOM_BLOCKS_H
#define SUPPORT_RANDOM_BLOCKS_H

#include "loopnest/program.h"

typedef struct {
    const char *source;
    program *looped, *unrolled;
    /* `looped`, with its copies bypassed as an optimizer might: values outlive their arrays' next ones, and are carried
     * under other names. */
    program *bypassed;
} random_blocks;

random_blocks support_random_blocks(arena *a, uint64_t seed);

typedef struct {
    const char *looped, *unrolled;
} twins;

/* The same twins as texts, in which the vector x[i] goes into every array first, and the vector y[i] comes of all. */
twins support_random_function(arena *a, uint64_t seed);
/* Likewise, with the given statements at one or two places in the first block. */
twins support_random_observed(arena *a, uint64_t seed, const char *observation);

#endif
