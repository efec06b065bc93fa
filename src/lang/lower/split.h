/* A subscript such as i / 4 or i % 4 is affine once the loop of i is split, as 4 * outer + inner. */
#ifndef LANG_LOWER_SPLIT_H
#define LANG_LOWER_SPLIT_H

#include "lang/lower/resolve.h"

/* Splits the statement's loops wherever that makes a subscript of this part of it affine. With `is_subscript`, the part
 * is one itself, or a condition. */
void split_for_divisions(scope *s, resolved *statement, const node *n, bool is_subscript);

#endif
