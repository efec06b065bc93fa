/* Programs made of the steps that careful numerical code takes, and data on which careless algebra would spoil them. */
#ifndef SUPPORT_RANDOM_NUMERICS_H
#define SUPPORT_RANDOM_NUMERICS_H

#include "loopnest/program.h"

typedef enum {
    HOSTILE_LARGE_MEAN,
    HOSTILE_TINY_DIFFERENCES, /* between the inputs of one shape */
    HOSTILE_REPEATED_POINTS,
    HOSTILE_HUGE, /* a square overflows */
    HOSTILE_TINY, /* a square underflows */
    HOSTILE_NAN,
    HOSTILE_KINDS
} hostility;

/* Differences, squares, means, norms, residuals, solves and derivatives of them, with no blocks. */
const char *support_random_numerics(arena *a, uint64_t seed);
/* One buffer for each of the program's inputs. */
void **support_hostile_inputs(arena *a, const program *p, hostility kind, uint64_t seed);

#endif
