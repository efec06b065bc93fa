/* What a `reverse` block can take from its forward block, so that it need not restore it or compute it again. */
#ifndef AD_REUSE_H
#define AD_REUSE_H

#include "ad/pass.h"

/* Where a pass overwrites a small window that it has read, has the open block keep that in a tape, so that no snapshot
 * needs the whole array. A tape that no derivative comes to read is dropped like any dead value. */
void reuse_add_tapes(expansion *x, repetition *r);

/* Before the sweep over the copy of a pass: notes the windows that can be read from the block's results. */
void reuse_mark_windows(pass *p, const repetition *forward);
/* After that sweep, which needed to see where they came from: reads them there. */
void reuse_read_windows(expansion *x, const block *body);

/* A pass ends with what the next starts with, which was restored just before. So the `reverse` block can carry that
 * over, as the slope of h = max(W h, 0) wants. This offers it, for each value that the copied pass hands on. */
void reuse_offer_ends(pass *p, const repetition *forward);
/* In h = tanh(sum(j: W[i,j] * h[j])) the sum has no name, so no pass hands it on. This has the open block, whose
 * statements start at the place `first`, do so. */
void reuse_carry_costly_sums(expansion *x, repetition *r, int first);
/* Takes the offer of z in z = W h; h = tanh(z), although each snapshot must then hold it. Before dead code is dropped.
 */
void reuse_take_costly_ends(expansion *x);
/* Takes the offers that add nothing to a snapshot. The program must have no dead statements. */
void reuse_take_ends(expansion *x);

#endif
