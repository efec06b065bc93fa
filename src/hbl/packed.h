/* Bounds for symmetric arrays, which are stored packed and of which only the unique part is computed. */
#ifndef HBL_PACKED_H
#define HBL_PACKED_H

#include "hbl/factors.h"

/* Lowers the points to those that any execution accounts for, and turns the footprints into counts of packed words.
 * False, and nothing changes, if the nest has no symmetric array. */
bool packed_lower_counts(arena *a, factor_set *f);

#endif
