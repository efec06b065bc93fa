/* The report of what the analyses removed from the derivatives of blocks. */
#ifndef AD_PRUNING_H
#define AD_PRUNING_H

#include "ad/activity.h"
#include "loopnest/copier.h"

/* `made` is the derivative of the analysed block. If it is an adjoint, `copies` made its copy of the pass. */
void pruning_note(expansion *x, const activity *known, const repetition *made, const copier *copies);
/* Once the dead statements are gone. Lists the notes on the blocks that are left in the program. */
void pruning_finish(expansion *x);

#endif
