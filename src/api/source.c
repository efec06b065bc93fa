/* What callers need to know of a program's text. */
#include "api/call.h"
#include "base/utf8.h"
#include "lang/parse.h"
#include "lang/syntax.h"

#include <string.h>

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

typedef struct {
    char **statements;
    const char *source;
    size_t length;
} rewriting;

static bool write_statements(arena *scratch, void *context, hbltile_diag *diag)
{
    const rewriting *job = context;
    if (!loopnest_check_syntax(scratch, job->source, job->length, diag))
        return false;

    const char *source = job->length ? job->source : "";
    const lexer start = lexer_start(source, job->length, diag);
    *job->statements =
        einsum_recognise(start) ? strdup(einsum_as_statement(scratch, start)) : strndup(source, job->length);
    if (!*job->statements)
        arena_exhausted();
    return true;
}

hbltile_status hbltile_source_statements(char **statements, const char *source, size_t length, hbltile_diag *diag)
{
    *statements = NULL;
    return api_call(write_statements, &(rewriting){statements, source, length}, diag);
}
