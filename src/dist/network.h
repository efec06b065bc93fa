/* What a rank's work and its messages cost. */
#ifndef DIST_NETWORK_H
#define DIST_NETWORK_H

#include "dist/comm.h"
#include "machine/machine.h"

#include <jansson.h>

/* Seconds for one of each. */
typedef struct {
    double message, network_byte;
    double memory_byte; /* read or written */
    double flop;        /* in f64, on one thread */
} network;

/* With the terms that network_calibrate has saved, if there are sound ones. */
network network_of(arena *a, const machine *m);
/* Those that are fitted, by name. The caller releases it. */
json_t *network_terms(const network *n);
/* Times messages and copies for about so many seconds at most, and saves the fit. Collective; needs two ranks. */
bool network_calibrate(arena *a, comm *c, const machine *m, double seconds, network *fitted, hbltile_diag *diag);

#endif
