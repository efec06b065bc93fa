/* HTML in which whatever came from a user stays text. */
#ifndef CLI_PAGE_HTML_H
#define CLI_PAGE_HTML_H

#include <stdio.h>

/* As fprintf, but the format alone is markup: each string is escaped, for content or a quoted attribute, and shown as
 * on a terminal. It knows %s, %.*s, %d, %zu, %%, and the conversions of a double. */
void html(FILE *out, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A formula, with what follows each ^ raised. */
void html_formula(FILE *out, const char *formula);
/* A figure with a caption above it and a remark below. */
void html_card(FILE *out, const char *caption, const char *value, const char *remark);

#endif
