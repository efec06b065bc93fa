/* The part of `bound` and `tile` that the options "ranks" and "grid" ask for. */
#ifndef REPORT_RANKS_H
#define REPORT_RANKS_H

#include "report/json.h"
#include "report/listing.h"

/* Refuses a grid that names an index that no nest has, or has another number of ranks than the option says. */
bool ranks_check(const listing *list, const settings *o, hbltile_diag *diag);
/* Adds "parallel" to the nest's entry, if either option is set. */
bool ranks_add(arena *a, const nest *n, hbl_analysis *analysis, const settings *o, json_t *object, hbltile_diag *diag);

#endif
