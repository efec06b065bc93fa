/* The adjoint of a stencil writes to each neighbour in turn. Shifting the loops makes those writes reads, of an array
 * that is 0 outside, and then they all fit in one nest that visits each element once. */
#ifndef AD_RULES_STENCIL_H
#define AD_RULES_STENCIL_H

#include "ad/sensitivity.h"

/* Replaces some of the increments of an adjoint by one that comes first. Returns false if that is past a limit. */
bool stencil_gather(const sweep *s, increments *sum, const value *v);

#endif
