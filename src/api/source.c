/* What callers need to know of a program's text. */
#include "api/call.h"
#include "base/utf8.h"

static size_t line_end(const char *source, size_t length, size_t at)
{
    while (at < length && source[at] != '\n' && source[at] != '\r')
        at++;
    return at;
}

size_t hbltile_source_line(const char *source, size_t length, int number, size_t *end)
{
    size_t at = utf8_start(source, length);
    for (; number > 1 && (at = line_end(source, length, at)) < length; number--) {
        const bool two_bytes = source[at] == '\r' && at + 1 < length && source[at + 1] == '\n';
        at += 1 + two_bytes;
    }
    if (end)
        *end = line_end(source, length, at);
    return at;
}
