/* A seeded start for CP. A random component settles on whichever term of the tensor it meets first, so some terms get
 * two and others none. This start runs a few sweeps with more components than are asked for, and keeps the best. */
#ifndef DECOMPOSE_WIDE_START_H
#define DECOMPOSE_WIDE_START_H

#include "decompose/pruning.h"

/* Some sweeps, with a share of the extra components. */
typedef struct {
    double share;
    int sweeps;
} wide_stage;

/* What the start needs of a method. A wide decomposition is a copy with more components, factors and work of its own,
 * and arenas that must not be used. */
typedef struct {
    const wide_stage *quick, *slow; /* for large tensors and for small ones; each ends with no sweeps */
    int most_tries;                 /* for the smallest, of which the best fit goes on; 1 if its sweeps give no fit */
    void (*allocate)(arena *a, const cp *d, cp *wide);
    /* Starts a factor from what the rows that this rank owns hold. */
    void (*start_from_rows)(cp *d, int mode);
    /* `progress` goes from 0 at the start's first sweep to 1 at its last. */
    bool (*sweep)(cp *wide, double progress, double *fit, hbltile_diag *diag);
    pruned_model (*model)(const cp *wide);
} wide_method;

/* The components of its first sweeps. */
int wide_start_rank(const cp *d);
/* Collective. */
bool wide_start(cp *d, const wide_method *method, hbltile_diag *diag);

#endif
