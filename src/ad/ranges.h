/* What the operations alone tell of an expression's values, given finite inputs. It decides where a slope needs care.
 */
#ifndef AD_RANGES_H
#define AD_RANGES_H

#include "loopnest/tape.h"

typedef struct {
    bool overflows; /* it can be infinite only because an exponential has overflowed, or underflowed under a `log` */
    bool is_exponentials; /* it is a sum of exponentials, so that it is 0 only where they level off */
    bool is_squares;      /* it is a sum of squares, so that its own slopes are 0 where it is */
    bool is_nonnegative, is_nonpositive;
    bool is_positive; /* and kept away from 0, as by an epsilon */
    /* A softmax is known by its steps: m from a `max=`, x - m, and its exponential, whose sum is at least 1. */
    bool is_maximum, is_below_maximum, peaks_at_1;
    /* An array that is multiplied or divided by a smaller one, as by a temperature, and one that a maximum is taken
     * from too. A mask of -inf gives it an infinite slope. */
    bool is_scaled, is_scaled_logit;
} range_facts;

/* For each operation. `of_reads` has the facts of the nest's references. */
range_facts *ranges_of_tape(arena *a, const tape *t, const expr *const *computed, const range_facts *of_reads);
/* Of the nest's result. The first of `of_reads` is its base's. */
range_facts ranges_of_result(const nest *n, const range_facts *of_reads);

#endif
