/* From a graph back to a program. */
#ifndef OPT_ALGEBRA_WRITE_H
#define OPT_ALGEBRA_WRITE_H

#include "opt/algebra/graph.h"

/* The live tensors' recipes, each at its level and after what it needs. */
program *write_program(graph *g, arena *kept);

#endif
