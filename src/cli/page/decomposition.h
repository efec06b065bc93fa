/* A decomposition as one web page: its fit by sweep, and the largest columns of its factors. */
#ifndef CLI_PAGE_DECOMPOSITION_H
#define CLI_PAGE_DECOMPOSITION_H

#include <jansson.h>

/* The answer has "columns", and `fits` a number for each sweep. The caller frees the page. */
char *decomposition_page(const json_t *answer, const json_t *fits, const char *title);

#endif
