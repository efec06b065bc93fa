/* The command's own small allocations. If one fails, the command says so and exits. */
#ifndef CLI_MEMORY_H
#define CLI_MEMORY_H

#include <stdarg.h>
#include <stddef.h>

/* Zeroed. */
void *memory_new(size_t count, size_t size) __attribute__((returns_nonnull));
char *memory_format(const char *format, ...) __attribute__((returns_nonnull, format(printf, 1, 2)));
char *memory_vformat(const char *format, va_list arguments) __attribute__((returns_nonnull, format(printf, 1, 0)));
/* Gives Jansson's allocations the same fate, so that none of its constructors returns NULL for want of memory. */
void memory_guard_json(void);

#endif
