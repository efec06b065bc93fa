/* The command's own small allocations. If one fails, the command says so and exits. */
#ifndef CLI_MEMORY_H
#define CLI_MEMORY_H

#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>

/* Zeroed. */
void *memory_new(size_t count, size_t size) __attribute__((returns_nonnull));
char *memory_format(const char *format, ...) __attribute__((returns_nonnull, format(printf, 1, 2)));
char *memory_vformat(const char *format, va_list arguments) __attribute__((returns_nonnull, format(printf, 1, 0)));

/* Text that is written through a stream. Closing hands it over. */
typedef struct {
    FILE *stream;
    char *bytes;
    size_t length;
} memory_text;

FILE *memory_text_open(memory_text *t);
char *memory_text_close(memory_text *t);

/* Gives Jansson's allocations the same fate, so that none of its constructors returns NULL for want of memory. */
void memory_guard_json(void);

#endif
