/* From a graph back to a program. */
#ifndef AD_OPTIMIZER_WRITE_H
#define AD_OPTIMIZER_WRITE_H

#include "ad/optimizer/graph.h"

/* The live tensors' recipes, each at its level and after what it needs. */
program *write_program(graph *g, arena *kept);

#endif
