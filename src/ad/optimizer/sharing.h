/* Orders that are chosen together, so that the terms of a sweep share their partial products. */
#ifndef AD_OPTIMIZER_SHARING_H
#define AD_OPTIMIZER_SHARING_H

#include "ad/optimizer/graph.h"

/* Stops when the graph's effort reaches the limit. */
void sharing_plan_together(graph *g, int64_t effort_limit);

#endif
