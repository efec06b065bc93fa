/* Derivatives through a finished block. The tangent is a block that carries tangents beside the values. The adjoint is
 * a `reverse` block, which carries adjoints, and adds up those of the values from before the block. */
#ifndef AD_RULES_BLOCK_RULE_H
#define AD_RULES_BLOCK_RULE_H

#include "ad/sensitivity.h"

typedef struct block_derivative {
    shares shares; /* the tangents of the block's results, or what is added to the adjoints of its sources */
    /* Of a tangent, for those of the blocks that reverse the old one. */
    const repetition *twin;        /* it carries the old one's values first, in their order */
    const value **inside_tangents; /* for each of those; NULL for 0 */
} block_derivative;

/* Adds the new block. The sweep knows the tangents of all that the old one reads, or the adjoints of its results. */
bool block_differentiate(const sweep *s, repetition *r, block_derivative *made);

#endif
