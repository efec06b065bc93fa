/* The answer of hbltile_report as one web page, without scripts or links to other files. */
#ifndef CLI_PAGE_PAGE_H
#define CLI_PAGE_PAGE_H

#include <jansson.h>

/* The caller frees it. */
char *page_make(const json_t *answer, const char *title, const char *program);

#endif
