/* From a program to its graph. */
#ifndef OPT_ALGEBRA_LIFT_H
#define OPT_ALGEBRA_LIFT_H

#include "opt/algebra/graph.h"

/* Lists the tensors of the graph's program, with their recipes as written, and holds the outputs. A nest that reads a
 * copy or a repeat of an earlier value is made, in `kept`, to read that value. Gives the cost as written. */
double lift_program(graph *g, arena *kept);

#endif
