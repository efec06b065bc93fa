/* A long program's nests in one table. */
#ifndef CLI_OVERVIEW_H
#define CLI_OVERVIEW_H

#include <jansson.h>

/* Takes the answer of `bound` or `tile`. Prints nothing for so few that they can be compared as they are. */
void overview_print(const json_t *answer);

#endif
