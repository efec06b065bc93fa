/* The JSON of `cp` and `tucker`. */
#ifndef REPORT_CP_CP_REPORT_H
#define REPORT_CP_CP_REPORT_H

#include "decompose/decomposition.h"
#include "io/tns_base.h"

#include <jansson.h>

typedef struct {
    int sweeps;
    bool converged;
    bool stray_factor; /* the output folder has more modes than the tensor */
    double fit, seconds, setup_seconds;
    const tns_base *index_base; /* NULL unless the tensor is from a .tns file */
    double *moved;              /* over ranks, the bytes that each sent and received in the sweeps */
} cp_outcome;

void cp_report_write(const cp *d, const cp_outcome *outcome, json_t *root);

#endif
