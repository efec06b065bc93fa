/* Greedy sequences of a large product's factors, in which those that should be contracted early stand together. */
#ifndef OPT_ORDER_SEQUENCE_H
#define OPT_ORDER_SEQUENCE_H

#include "opt/order/contraction.h"

enum { SEQUENCE_COUNT = 3 };

void sequence_greedily(const contraction *c, uint8_t sequences[SEQUENCE_COUNT][CONTRACTION_MAX_FACTORS]);

#endif
