/* The algebraic optimizer: the same results, as accurately, in less time. */
#ifndef OPT_OPTIMIZE_H
#define OPT_OPTIMIZE_H

#include "loopnest/program.h"

typedef struct {
    int64_t memory_bytes; /* each temporary is kept within it where there is a way; 0 sets no limit */
    bool fast_math;       /* numbers count as reals, so rewrites may lose digits, overflow, or drop a NaN */
} optimize_options;

/* Takes a program whose derivatives are expanded, and gives one with the same inputs and outputs, which shares its
 * values and the statements that it keeps. Values may be read after a later one of their array is made, and some may no
 * longer be made at all. */
program *optimize_algebra(arena *a, const program *p, optimize_options options);

#endif
