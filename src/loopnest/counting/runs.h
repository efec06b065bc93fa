/* Sets of integers as runs of one stride: the values that an affine form takes over a region. */
#ifndef LOOPNEST_COUNTING_RUNS_H
#define LOOPNEST_COUNTING_RUNS_H

#include "loopnest/counting/region.h"

/* The integers residue + modulus * q, for q from first to last. */
typedef struct {
    int64_t residue, first, last;
} run;

/* Start with the first three members set. */
typedef struct {
    arena *arena;
    int64_t modulus;
    int64_t *budget; /* runs that may still be made; sets may share it */
    int count;
    run *runs; /* sorted; no two overlap or touch */
} run_set;

/* The modulus with which a form's values take the fewest runs, as far as is easy to tell. */
int64_t runs_natural_modulus(const region *r, const affine *f);
/* Fills an empty set from a tightened region that has points; false if the budget runs out. */
bool runs_of_values(run_set *set, const region *r, const affine *f);

#endif
