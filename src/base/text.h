/* Text that grows in an arena, with indented lines for the writers of C and pseudo-code. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include "base/arena.h"

/* Start from (text){.arena = a}. */
typedef struct {
    arena *arena;
    char *bytes;
    size_t length, capacity;
    int depth; /* of the next line */
} text;

#define TEXT_FORMAT __attribute__((format(printf, 2, 3)))

void text_add(text *t, const char *format, ...) TEXT_FORMAT;
void text_line(text *t, const char *format, ...) TEXT_FORMAT; /* indented, with its newline */
void text_open(text *t, const char *format, ...) TEXT_FORMAT; /* a line that ends in " {" and indents the next */
void text_close(text *t);                                     /* the matching "}" */
const char *text_string(const text *t);

#endif
