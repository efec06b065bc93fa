/* Takes divisors out of the sums that do not change them, where optimize_algebra cannot: under conditions, in the row
 * sums of derivatives, and behind a bounded operand. */
#ifndef OPT_ALGEBRA_DIVISORS_H
#define OPT_ALGEBRA_DIVISORS_H

#include "loopnest/program.h"

/* Gives the program itself if nothing changes. */
const program *divisors_leave_sums(arena *a, const program *p);

#endif
