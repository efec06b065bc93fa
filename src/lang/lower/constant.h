/* The arithmetic that is done while a program is read: constants, extents and subscripts. */
#ifndef LANG_LOWER_CONSTANT_H
#define LANG_LOWER_CONSTANT_H

#include "lang/lower/scope.h"

bool constant_number(scope *s, const node *n, number *result);
/* Here `/` rounds down. */
bool constant_extent(scope *s, const node *n, int64_t *extent);
/* Fails unless the number can be an extent. `what` is its name or its text. */
bool constant_check_extent(scope *s, position at, const char *what, number extent);
/* The extent that an index has in the current statement. */
bool constant_len(scope *s, const node *index, int64_t *extent);
/* In terms of the draft's loops, among which are all of the subscript's indices, with their extents. */
bool constant_subscript(scope *s, const node *n, const nest *draft, affine *result);
/* Likewise the left side of a comparison less its right side. */
bool constant_difference(scope *s, const node *comparison, const nest *draft, affine *result);

#endif
