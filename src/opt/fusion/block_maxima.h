/* A sum of exp(x - m), with m the maximum of a long row x, needs the whole row twice. With a maximum for each block of
 * the row it needs one block at a time, which fusion can keep in a cache. */
#ifndef OPT_FUSION_BLOCK_MAXIMA_H
#define OPT_FUSION_BLOCK_MAXIMA_H

#include "loopnest/program.h"

typedef struct {
    int64_t min_row_bytes; /* in the mean, within the conditions */
    int64_t
        block; /* the elements that a block should have. A divisor of the row's length must be within a factor of 2 */
} block_maxima_sizes;

/* On attention with 64 features, blocks gained 3% at rows of 32 KiB, 6% at 128 KiB and 65% at 1 MiB. */
#define BLOCK_MAXIMA_DEFAULT ((block_maxima_sizes){32 << 10, 512})

/* Gives the program itself if nothing changes. */
const program *block_maxima_apply(arena *a, const program *p, block_maxima_sizes sizes);

#endif
