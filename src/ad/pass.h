/* A block's derivative is a new block. Each of its passes does the old pass's work again, on values of its own, and a
 * sweep over that copy gives the rest. What nothing reads of the copy is dropped later. */
#ifndef AD_PASS_H
#define AD_PASS_H

#include "ad/activity.h"
#include "ad/sweep.h"
#include "loopnest/copier.h"

typedef struct {
    expansion *expansion;
    copier copier;
    int first; /* the place of its first statement */
} pass;

pass pass_start(expansion *x);
/* Adds a copy of the statements to the open block. Returns false if that is past a limit. */
bool pass_copy(pass *p, const block *body);

/* The activity in a block, for a sweep that has reached it. */
activity pass_activity(const sweep *s, const repetition *r);

/* Has a new block carry a sensitivity of `v`, which starts as `d`. Call it before the block is opened, unless `d` is 0.
 * Returns its number among the carried values, or -1 on failure. */
int pass_carry(const sweep *s, repetition *made, const value *v, sensitivity d);
/* Makes the sensitivity of `v` in the sweep over a pass, or else 0, the `next` of that carried value. */
bool pass_hand_on(const sweep *inner, repetition *made, int carried, const value *v, bool is_zero);

#endif
