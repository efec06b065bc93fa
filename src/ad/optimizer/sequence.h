/* Greedy sequences of a large term's factors, in which those that should be contracted early stand together. */
#ifndef AD_OPTIMIZER_SEQUENCE_H
#define AD_OPTIMIZER_SEQUENCE_H

#include "ad/optimizer/graph.h"

enum { SEQUENCE_COUNT = 3 };

void sequence_greedily(graph *g, const term *t, uint8_t sequences[SEQUENCE_COUNT][TERM_MAX_FACTORS]);

#endif
