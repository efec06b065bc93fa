/* How long a statement's own loops take, as C, so that kernels run only at the sizes where they gain. */
#ifndef CFRONT_GENERIC_PLAIN_TIME_H
#define CFRONT_GENERIC_PLAIN_TIME_H

#include "cfront/generic/statement.h"

/* The product of the box's extents along these loops, as a double. */
const char *c_points_text(arena *a, const c_generic_statement *st, loop_set loops);
/* A low estimate of the cycles of its arithmetic. */
const char *c_plain_cycles(arena *a, const c_generic_statement *st);

#endif
