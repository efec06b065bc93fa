/* Rationals, as results carry them. */
#ifndef HBL_FRACTION_H
#define HBL_FRACTION_H

#include "base/arena.h"

#include <stdint.h>

typedef struct {
    int64_t numerator, denominator; /* in lowest terms; the denominator is positive */
} fraction;

/* Reduces. The denominator is positive. */
fraction fraction_of(int64_t numerator, int64_t denominator);
double fraction_value(fraction f);
/* "3/2" or "2". */
const char *fraction_text(arena *a, fraction f);

#endif
