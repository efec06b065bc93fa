#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

__attribute__((format(printf, 2, 0))) static void add_formatted(text *t, const char *format, va_list arguments)
{
    char brief[256];
    va_list measured;
    va_copy(measured, arguments);
    size_t added = (size_t)vsnprintf(brief, sizeof brief, format, measured);
    va_end(measured);
    if (t->length + added >= t->capacity) {
        t->capacity = 2 * (t->length + added + 1);
        t->bytes = memcpy(arena_alloc(t->arena, t->capacity, 1), text_string(t), t->length);
    }
    if (added < sizeof brief)
        memcpy(t->bytes + t->length, brief, added + 1);
    else
        vsnprintf(t->bytes + t->length, added + 1, format, arguments);
    t->length += added;
}

void text_add(text *t, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_formatted(t, format, arguments);
    va_end(arguments);
}

void text_line(text *t, const char *format, ...)
{
    text_add(t, "%*s", 4 * t->depth, "");
    va_list arguments;
    va_start(arguments, format);
    add_formatted(t, format, arguments);
    va_end(arguments);
    text_add(t, "\n");
}

void text_open(text *t, const char *format, ...)
{
    text_add(t, "%*s", 4 * t->depth++, "");
    size_t start = t->length;
    va_list arguments;
    va_start(arguments, format);
    add_formatted(t, format, arguments);
    va_end(arguments);
    text_add(t, t->length > start ? " {\n" : "{\n");
}

void text_close(text *t)
{
    t->depth--;
    text_line(t, "}");
}

const char *text_string(const text *t)
{
    return t->bytes ? t->bytes : "";
}
