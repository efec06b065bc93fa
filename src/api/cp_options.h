/* The options that only `cp` and `tucker` read. */
#ifndef API_CP_OPTIONS_H
#define API_CP_OPTIONS_H

#include "api/quantity.h"
#include "decompose/decomposition.h"

/* Zeroed, it holds the defaults. */
typedef struct {
    int rank, sweeps, seed;
    int rank_count, *ranks;
    cp_loss loss;
    cp_mask mask;
    bool has_tolerance, nonnegative;
    double tolerance, ridge;
    const char *init, *out, *mask_path;
} cp_options;

/* `option` is the name with its dashes. Refuses one that there is none of. */
bool cp_options_set(arena *a, cp_options *o, const char *option, const char *text, hbltile_diag *diag);

#endif
