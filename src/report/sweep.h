/* Each nest's bound and best traffic at many capacities, each judged alone. */
#ifndef REPORT_SWEEP_H
#define REPORT_SWEEP_H

#include "report/levels.h"
#include "report/nest_figures.h"

#include <jansson.h>

/* One nest's figures, at the levels after the skipped ones. */
typedef struct {
    int skipped;
    figures *one_pass, *all_passes;
} nest_sweep;

/* One for each nest, or NULL on failure. A capacity that is too small for a nest is an error or, with `skips_small`,
 * left out. */
const nest_sweep *sweep_of_nests(arena *a, const listing *list, const settings *o, level_list levels, bool skips_small,
                                 hbltile_diag *diag);
/* Puts the figures under `key` in each entry of the root's "nests", and adds their totals. */
void sweep_add(arena *a, const listing *list, const nest_sweep *sweeps, level_list levels, const char *key,
               json_t *root);

#endif
