#include "memory.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

static void *present(void *memory)
{
    if (!memory) {
        fputs("hbltile: error: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return memory;
}

void *memory_new(size_t count, size_t size)
{
    return present(calloc(count ? count : 1, size));
}

char *memory_vformat(const char *format, va_list arguments)
{
    char *text;
    return present(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *memory_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = memory_vformat(format, arguments);
    va_end(arguments);
    return text;
}

FILE *memory_text_open(memory_text *t)
{
    t->stream = present(open_memstream(&t->bytes, &t->length));
    return t->stream;
}

char *memory_text_close(memory_text *t)
{
    const int failed = ferror(t->stream);
    return present(fclose(t->stream) != 0 || failed ? NULL : t->bytes);
}

static void *json_memory(size_t bytes)
{
    return present(malloc(bytes));
}

void memory_guard_json(void)
{
    json_set_alloc_funcs(json_memory, free);
}
