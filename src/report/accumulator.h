/* Partial sums that are wider than the array that they end in. They take that width in fast memory and when they are
 * spilled; only an element's last store, and its first load under `+=`, have the array's own width. So every execution
 * moves a fixed number of bytes less than it would if the whole array had the wide type, and the analyses of that wide
 * nest serve, less those bytes. */
#ifndef REPORT_ACCUMULATOR_H
#define REPORT_ACCUMULATOR_H

#include "loopnest/counting/count.h"
#include "report/statement_parts.h"
#include "tiler/traffic.h"

typedef struct {
    const nest *nest;
    const nest *wide; /* `nest` itself, unless its partial sums are wider than its result */
    int extra_bytes;  /* of a partial sum over an element */
    bool is_apart;    /* the nest reads the array that it writes, so in `wide` the sums have an array of their own */
    bool starts_wide, ends_wide; /* other parts of its statement begin the sums, or finish them */
    tally written;               /* elements, if there are extra bytes */
} accumulation;

/* i32 for narrower integers, f32 for narrower floats, else the result's type. */
dtype accumulator_usual(dtype result);
/* Fails if the nest has partial sums, and the type is narrower than its result. */
bool accumulation_of(arena *a, const nest *n, const statement_part *part, dtype accumulator, accumulation *sums,
                     hbltile_diag *diag);

/* A nest whose bound, less `spared_bytes`, is one for `sums->nest`. */
const nest *accumulation_to_bound(arena *a, const accumulation *sums, int64_t *spared_bytes);
/* The traffic of `sums->nest`, given that of `sums->wide`. */
traffic accumulation_traffic(arena *a, const accumulation *sums, const traffic *wide);

#endif
