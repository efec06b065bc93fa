/* Operations on spread arrays that are written as programs of one statement. Each gives NULL on failure. */
#ifndef API_SPREAD_FORMULAS_H
#define API_SPREAD_FORMULAS_H

#include "api/spread/session.h"

/* A copy in a shape that NumPy would broadcast it to. */
const hbltile_spread *formula_broadcast(spread_job *job, const hbltile_spread *source, int rank, const int64_t *shape);
/* Axis k of the source becomes axes[k]. It keeps its symmetry. */
const hbltile_spread *formula_transpose(spread_job *job, const hbltile_spread *source, const int *axes);

#endif
