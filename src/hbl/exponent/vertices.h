/* The part of the unit box where some inequalities hold, in exact arithmetic. */
#ifndef HBL_EXPONENT_VERTICES_H
#define HBL_EXPONENT_VERTICES_H

#include "hbl/exponent/rank_proof.h"

enum { VERTICES_MAX_DIMENSION = 12, VERTICES_MAX_ROWS = 120 }; /* the second only for vertices_of */

/* A row (c, b) of `halfspaces` says c . s >= b. Together they hold at (1, ..., 1). */

/* False if there are too many vertices, or their numbers are too large. */
bool vertices_of(arena *a, matrix halfspaces, weighting **vertices, int *count);
/* Marks a least set of rows that, with the box, implies the others. Earlier rows are preferred. */
bool vertices_needed_rows(matrix halfspaces, bool *needed);

#endif
