/* Recognises a product of two arrays that slides along some axes, as a convolution and both its gradients do. */
#ifndef OPT_WINOGRAD_SLIDING_SUM_H
#define OPT_WINOGRAD_SLIDING_SUM_H

#include "loopnest/nest.h"
#include "opt/winograd/toom_cook.h"

enum { SLIDING_MAX_AXES = 3, SLIDING_REFERENCES = 3 };

/* Each of the three references has a loop of its own for the axis. That of the sliding one stands for the sum of the
 * other two and `shift`, and its array counts as 0 where that sum is outside the loop. */
typedef struct {
    sliding_role role[SLIDING_REFERENCES];
    int loop[ROLE_COUNT];
    int64_t shift;
} sliding_axis;

typedef struct {
    nest *draft; /* the result is its first reference, and is never the sliding one; the factors are the next two */
    int axis_count;
    sliding_axis axes[SLIDING_MAX_AXES];
} sliding_sum;

/* False if the nest has no axis with from 2 to `max_taps` taps. */
bool sliding_sum_find(arena *a, const nest *n, int max_taps, sliding_sum *found);

/* The reference with a form in the place of one loop. */
reference reference_with(arena *a, reference r, int l, const affine *form);

#endif
