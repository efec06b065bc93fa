/* Which arrays without a declared type hold integers, and which scalars stand in subscripts.
 *
 * Kernels, the optimizer and the ranks are at their best on reals, and reals hold all but huge integers. So an array is
 * stored as integers only if that matters: it is a subscript, or an output that is computed from integers alone, or
 * goes into one of those. */
#ifndef LANG_LOWER_INTEGERS_H
#define LANG_LOWER_INTEGERS_H

#include "lang/lower/scope.h"

/* Before the first statement is lowered. Without `for_outputs`, only subscripts and declarations ask for integers. */
bool integers_infer(scope *s, bool for_outputs);
/* Whether the expression can be taken for a whole number, as one in a subscript must be. */
bool integers_is_whole(const scope *s, const node *n);
/* The same for an expression, where `/` is exact. */
bool integers_has_no_fractions(const scope *s, const node *n);
/* After the last statement: whether one of the arrays that nobody declared could pass the range of i64. */
bool integers_may_overflow(const scope *s);

#endif
