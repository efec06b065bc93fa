/* This machine's two limits, measured in some tenths of a second. */
#ifndef TUNE_ROOFLINE_H
#define TUNE_ROOFLINE_H

#include "base/arena.h"
#include "machine/machine.h"

/* Of all the threads together. */
typedef struct {
    double f64_flops_per_second;
    double bytes_per_second[MACHINE_MAX_CACHES + 1]; /* of each cache, and then of main memory */
} roofline;

/* Needs the C compiler, and a core for each thread. */
bool roofline_measure(arena *a, const machine *m, int threads, roofline *made, hbltile_diag *diag);

#endif
