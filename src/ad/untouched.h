/* The elements of a carried array that no statement of a pass writes, or only a `max=` or `min=` that their start
 * withstood. */
#ifndef AD_UNTOUCHED_H
#define AD_UNTOUCHED_H

#include "ad/expansion.h"

/* Adds statements that make a mask, with 1 at those elements and 0 at the others. It is NULL if some statement writes
 * the whole array. */
bool untouched_elements(expansion *x, const repetition *r, const carried_value *c, const value **mask);
/* Whether the nest is such a `max=` or `min=`. */
bool untouched_may_keep(const nest *n);

#endif
