/* The figures of a program as a whole, under any order and fusion. */
#ifndef CLI_PROGRAM_VIEW_H
#define CLI_PROGRAM_VIEW_H

#include <jansson.h>

/* Takes the answer of `bound` or `tile`. Prints nothing if its only nest says it all. */
void program_view_print(const json_t *answer);

#endif
