/* Fused groups for the terminal. */
#ifndef CLI_VIEW_GROUP_VIEW_H
#define CLI_VIEW_GROUP_VIEW_H

#include <jansson.h>

/* Prints each group's loops, with the prefix before every line. The list may be NULL. */
void group_view_print(const json_t *groups, const char *prefix);

#endif
