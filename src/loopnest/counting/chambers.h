/* How the number of points in a slice of a region changes with the loop that is sliced. */
#ifndef LOOPNEST_COUNTING_CHAMBERS_H
#define LOOPNEST_COUNTING_CHAMBERS_H

#include "loopnest/counting/region.h"

enum { CHAMBERS_MAX_LOOPS = 7, CHAMBERS_MAX = 64 };

/* Within a chamber, and on each class modulo the period, that number is a polynomial of a degree below the number of
 * loops (Clauss and Loechner, 1998). The chambers cover the loop's values. */
typedef struct {
    int count;
    interval values[CHAMBERS_MAX];
    int64_t period;
} chambers;

/* The loops are those that constraints tie together, `sliced` among them. False if that takes too much work. */
bool chambers_of(const region *r, loop_set loops, int sliced, chambers *result);

#endif
