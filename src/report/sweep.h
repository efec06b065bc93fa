/* Each nest's bound and best traffic at many capacities, each judged alone. */
#ifndef REPORT_SWEEP_H
#define REPORT_SWEEP_H

#include "report/levels.h"
#include "report/listing.h"

#include <jansson.h>

/* Puts the figures under `key` in each entry of the root's "nests", and adds their totals. A capacity that is too small
 * for a nest is an error or, with `skips_small`, left out. */
bool sweep_add(arena *a, const listing *list, const settings *o, level_list levels, bool skips_small, const char *key,
               json_t *root, hbltile_diag *diag);

#endif
