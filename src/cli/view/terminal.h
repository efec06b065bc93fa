/* Text on its way to a terminal. It is UTF-8, and what came from a user cannot move the cursor or reorder a line. */
#ifndef CLI_TERMINAL_H
#define CLI_TERMINAL_H

#include <stdio.h>

/* Writes the bytes, with one visible character in place of each control character or invalid byte. */
void terminal_write(FILE *stream, const char *bytes, size_t length);
/* The columns that this takes. */
int terminal_width(const char *bytes, size_t length);
/* Writes each line of the text after this many spaces, and ends it. */
void terminal_lines(FILE *stream, int indent, const char *text);

/* "hbltile: error: ..." and "hbltile: note: ..." on stderr. The first gives back the exit status. */
int terminal_error(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));
void terminal_note(const char *text);

#endif
