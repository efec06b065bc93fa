/* An array that is set up before the statements that show how large it is, as M is by `M[t] = -inf`. */
#ifndef LANG_LOWER_LATER_EXTENT_H
#define LANG_LOWER_LATER_EXTENT_H

#include "lang/lower/scope.h"

/* The extent that the statements after the current one give an axis of an array without a shape, or -1. */
int64_t later_extent(scope *s, const symbol *name, int axis);

#endif
