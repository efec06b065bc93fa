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

/* Why a division of indices is not affine in the draft's loops. */
typedef struct {
    bool is_met;
    int loop;       /* that splitting might help, or -1 */
    int64_t factor; /* the extent of its inner part */
} division_obstacle;

/* A subscript, in the loops of the draft. For such a division it fails with no message, and fills in the obstacle. */
bool constant_subscript(scope *s, const node *n, const nest *draft, affine *result, division_obstacle *obstacle);

#endif
