/* Orders that are chosen together, so that the terms of a sweep share their partial products. */
#ifndef OPT_ALGEBRA_SHARING_H
#define OPT_ALGEBRA_SHARING_H

#include "opt/algebra/graph.h"

/* Stops when the graph's effort reaches the limit. */
void sharing_plan_together(graph *g, int64_t effort_limit);

#endif
