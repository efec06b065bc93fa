/* Where a typical tile lies in its arrays. */
#ifndef REPORT_PICTURE_H
#define REPORT_PICTURE_H

#include "tiler/traffic.h"

#include <jansson.h>

/* Adds "picture" to each of the levels, whose traffic is `moved`, unless the nest has no points. */
void picture_add(arena *a, const nest *n, const schedule *s, const traffic *moved, json_t *levels);

#endif
