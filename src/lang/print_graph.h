/* Programs as Graphviz graphs. */
#ifndef LANG_PRINT_GRAPH_H
#define LANG_PRINT_GRAPH_H

#include "loopnest/program.h"

/* For a program without derivatives: a box for each statement, an oval for each input, output and carried value, and a
 * frame around each block. A dashed edge goes to the next pass. */
const char *print_graph(arena *a, const program *p);

#endif
