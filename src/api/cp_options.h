/* The options that only `cp` reads. */
#ifndef API_CP_OPTIONS_H
#define API_CP_OPTIONS_H

#include "api/quantity.h"

/* Zeroed, it holds the defaults. */
typedef struct {
    int rank, sweeps, seed;
    bool has_tolerance;
    double tolerance, ridge;
    const char *init, *out;
} cp_options;

/* `option` is the name with its dashes. Refuses one that there is none of. */
bool cp_options_set(arena *a, cp_options *o, const char *option, const char *text, hbltile_diag *diag);

#endif
