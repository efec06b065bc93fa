/* Evenly spaced places along one axis. A part of an array has a span for each axis, and is stored dense and row-major.
 */
#ifndef DIST_SPAN_H
#define DIST_SPAN_H

#include <stdint.h>

typedef struct {
    int64_t first, step, count; /* the step is at least 1 */
} span;

#endif
