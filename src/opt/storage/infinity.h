/* What is not stored stays 0 whatever multiplies it, but the 0 of a dense array does not. In X[i,j] / d[i] * v[j], an
 * empty row with d = 0 gives 0, and (X v) / d would give NaN. So where infinities can arise, patterns must be kept.
 * Unless a function is told otherwise, it is for finite inputs. */
#ifndef OPT_STORAGE_INFINITY_H
#define OPT_STORAGE_INFINITY_H

#include "loopnest/program.h"

/* Whether its body can turn finite operands into an infinity or NaN, short of overflow in sums and products. */
bool infinity_arises_in(arena *a, const nest *n);
/* By value id: whether one can reach it. */
const bool *infinity_of_values(arena *a, const program *p);
/* By value id: whether its zeros can meet one before they are summed. With one `in_inputs`, those of any sparse
 * value can. */
const bool *infinity_meets_zeros(arena *a, const program *p, bool in_inputs);

#endif
