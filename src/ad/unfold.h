/* A `reverse` block without checkpoints: one `for` writes every state to an array, and another reads them back. */
#ifndef AD_UNFOLD_H
#define AD_UNFOLD_H

#include "ad/expansion.h"

/* Adds both. Returns the second, which carries what the given block does, in that order; or NULL on failure. */
const repetition *unfold_reverse_block(expansion *x, const repetition *reverse);

#endif
