/* Greedy sequences of a large term's factors, in which those that should be contracted early stand together. */
#ifndef OPT_ALGEBRA_SEQUENCE_H
#define OPT_ALGEBRA_SEQUENCE_H

#include "opt/algebra/graph.h"

enum { SEQUENCE_COUNT = 3 };

void sequence_greedily(graph *g, const term *t, uint8_t sequences[SEQUENCE_COUNT][TERM_MAX_FACTORS]);

#endif
