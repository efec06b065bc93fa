/* Values that provably cancel. In exp(x - m) / sum(exp(x - m)), and in m + log(sum(exp(x - m))), the result is the same
 * whatever m is, so a derivative need not go through m. */
#ifndef AD_SHIFTS_H
#define AD_SHIFTS_H

#include "ad/sensitivity.h"

/* Whether adding any amounts to the elements of `v` changes no end of the sweep. A reverse sweep must have built the
 * adjoints of all that is computed from `v`. */
bool shift_cancels(const sweep *s, const value *v);
/* Likewise for multiplying each row of `v` by any positive amount, which must multiply the row's `total` by the same.
 * The subscripts of `total` are in the axes of `v`. */
bool scale_cancels(const sweep *s, const value *v, reference total);

#endif
