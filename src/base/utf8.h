/* Users' text is UTF-8. Whatever reads a file of it starts here. */
#ifndef BASE_UTF8_H
#define BASE_UTF8_H

#include <stddef.h>

/* The offset of the first character, which is after the byte order mark if an editor has put one there. */
size_t utf8_start(const char *text, size_t length);

#endif
