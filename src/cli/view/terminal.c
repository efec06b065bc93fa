#include "view/terminal.h"

#include "memory.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

typedef struct {
    size_t bytes;
    int width;
    const char *stand_in; /* NULL if it is shown as it is */
} character;

/* The C library counts these as printable, but they are invisible, or change the direction of what follows. */
static bool is_hidden(wchar_t c)
{
    return (c >= 0x200b && c <= 0x200f) || (c >= 0x202a && c <= 0x202e) || (c >= 0x2060 && c <= 0x2069) || c == 0xfeff;
}

static character first_character(const char *bytes, size_t length)
{
    static const char replacement[] = "\xef\xbf\xbd";
    wchar_t c;
    const size_t used = mbrtowc(&c, bytes, length, &(mbstate_t){0});
    if (used == 0 || used > length)
        return (character){1, 1, replacement};
    if (c == '\t')
        return (character){1, 1, " "};
    const int width = wcwidth(c);
    return width < 0 || is_hidden(c) ? (character){used, 1, replacement} : (character){used, width, NULL};
}

void terminal_write(FILE *stream, const char *bytes, size_t length)
{
    for (size_t at = 0; at < length;) {
        const character c = first_character(bytes + at, length - at);
        if (c.stand_in)
            fputs(c.stand_in, stream);
        else
            fwrite(bytes + at, 1, c.bytes, stream);
        at += c.bytes;
    }
}

int terminal_width(const char *bytes, size_t length)
{
    int width = 0;
    for (size_t at = 0; at < length;) {
        const character c = first_character(bytes + at, length - at);
        width += c.width;
        at += c.bytes;
    }
    return width;
}

void terminal_lines(FILE *stream, int indent, const char *text)
{
    while (*text) {
        const size_t length = strcspn(text, "\n");
        fprintf(stream, "%*s", length ? indent : 0, "");
        terminal_write(stream, text, length);
        fputc('\n', stream);
        text += length + (text[length] == '\n');
    }
}

int terminal_error(int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *message = memory_vformat(format, arguments);
    va_end(arguments);
    fputs("hbltile: error: ", stderr);
    terminal_lines(stderr, 0, message);
    free(message);
    return status;
}

void terminal_note(const char *text)
{
    fputs("hbltile: note: ", stderr);
    terminal_lines(stderr, 0, text);
}
