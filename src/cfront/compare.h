/* Runs a C file's regions as they are written and as they are tuned, on the same seeded numbers. */
#ifndef CFRONT_COMPARE_H
#define CFRONT_COMPARE_H

#include "cfront/file.h"
#include "machine/machine.h"

typedef struct {
    double original_seconds, tuned_seconds; /* the best of the runs */
    double error; /* the largest difference on the timed numbers, as a share of its array's largest magnitude */
    /* NULL, or a result whose difference rounding does not explain. `error` is then that one. */
    const c_operand *differing;
    const char *inputs; /* on which it differs: "near zero" */
    /* NULL, or a result that differs, but of which the original has no steady digit to compare with. */
    const c_operand *unsteady;
} c_comparison;

/* One comparison for each region. `routines` is their C. Both sides are compiled at -O3, and run in turns. With a
 * `repeat` of 0, only short loops have several. */
bool c_compare(arena *a, const c_file_plan *file, const char *routines, const machine *m, int threads, int repeat,
               c_comparison *found, hbltile_diag *diag);

#endif
