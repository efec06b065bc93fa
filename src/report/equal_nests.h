/* Nests that differ only in their names, as the layers of a network often do, have the same figures. */
#ifndef REPORT_EQUAL_NESTS_H
#define REPORT_EQUAL_NESTS_H

#include "report/listing.h"

/* For each nest of the list, the number of the first one that is equal to it, which may be its own. */
const int *equal_nests_of(arena *a, const listing *list, const settings *o);

#endif
