/* The answers of `bound` and `tile` for a person. */
#ifndef CLI_NEST_VIEW_H
#define CLI_NEST_VIEW_H

#include <jansson.h>

enum { NEST_VIEW_INDENT = 2 };

/* Prints each nest with its exponent and bounds, and then whatever `more`, if not NULL, has to say about it. */
void nest_view_print(const json_t *answer, void (*more)(const json_t *nest));

#endif
