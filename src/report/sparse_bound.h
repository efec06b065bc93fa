/* What `bound` and `tile` say of a nest with a sparse array. Its iterations are no box, so the theorems on reuse say
 * nothing of it: there is only the compulsory bound, and no schedule or grid. */
#ifndef REPORT_SPARSE_BOUND_H
#define REPORT_SPARSE_BOUND_H

#include "report/forms.h"
#include "report/json.h"
#include "report/levels.h"

void sparse_bound_add(arena *a, const program_forms *p, const nest *n, const level_list *levels, bool worded,
                      json_t *object);
/* For those that have nothing to say of such a nest. */
bool sparse_bound_refuse(const nest *n, const char *verb, hbltile_diag *diag);

#endif
