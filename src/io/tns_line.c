#include "io/tns_line.h"

#include "base/digits.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_NUMBER = 400, QUOTED_BYTES = 40 };

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static bool next_filled_line(tns_span *text, tns_span *line)
{
    while (text->at < text->end) {
        const char *at = text->at, *end = memchr(at, '\n', (size_t)(text->end - at));
        text->at = end ? end + 1 : text->end;
        end = end ? end : text->end;
        while (end > at && (end[-1] == '\r' || is_blank(end[-1])))
            end--;
        while (at < end && is_blank(*at))
            at++;
        if (at < end) {
            *line = (tns_span){at, end};
            return true;
        }
    }
    return false;
}

bool tns_next_line(tns_span *text, tns_span *line)
{
    while (next_filled_line(text, line))
        if (*line->at != '#' || memchr(line->at, '\r', (size_t)(line->end - line->at)))
            return true;
    return false;
}

bool tns_next_comment(tns_span *text, tns_span *line)
{
    return next_filled_line(text, line) && *line->at == '#';
}

bool tns_next_field(tns_span *line, tns_span *field)
{
    const char *at = line->at;
    while (at < line->end && is_blank(*at))
        at++;
    if (at < line->end && *at == '#') { /* what follows a lone CR may be entries, so it is a field, and is refused */
        const char *carriage_return = memchr(at, '\r', (size_t)(line->end - at));
        at = carriage_return ? carriage_return : at;
    }
    field->at = at;
    while (at < line->end && !is_blank(*at) && *at != '#')
        at++;
    field->end = line->at = at;
    return field->at < at;
}

int tns_count_fields(tns_span line)
{
    int count = 0;
    for (tns_span field; count < INT32_MAX && tns_next_field(&line, &field);)
        count++;
    return count;
}

bool tns_real(tns_span field, double *value)
{
    size_t length = (size_t)(field.end - field.at);
    if (length > LONGEST_NUMBER || (unsigned char)*field.at < ' ')
        return false;
    char copy[LONGEST_NUMBER + 1], *end;
    memcpy(copy, field.at, length);
    copy[length] = '\0';
    *value = strtod(copy, &end);
    return end == copy + length;
}

const char *tns_loss(tns_span field, double value)
{
    const char first = field.at[*field.at == '+' || *field.at == '-'];
    if (isinf(value) && first != 'i' && first != 'I')
        return "is too large for f64";
    if (digits_were_rounded(field.at, field.end, value))
        return "is an integer that f64 cannot hold; subtract an offset, or add '.0' to have it rounded";
    return NULL;
}

bool tns_whole(tns_span field, int64_t *value)
{
    double real;
    if (!tns_real(field, &real) || !(real >= 0) || real != floor(real))
        return false;
    *value = real < 0x1p53 ? (int64_t)real : INT64_MAX;
    return true;
}

int64_t tns_line_number(const tns_file *file, const char *at)
{
    int64_t line = 1;
    for (const char *next = file->bytes; next < at && (next = memchr(next, '\n', (size_t)(at - next))); next++)
        line++;
    return line;
}

bool tns_refuse(const tns_file *file, const char *at, hbltile_diag *diag, const char *format, ...)
{
    char cause[sizeof diag->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s:%" PRId64 ": %s", file->path, tns_line_number(file, at),
                     cause);
}

bool tns_refuse_field(const tns_file *file, tns_span field, const char *before, const char *after, hbltile_diag *diag)
{
    char quoted[QUOTED_BYTES + 1] = "";
    const char *hint = "";
    for (int c = 0; c < QUOTED_BYTES && field.at + c < field.end; c++) {
        char byte = field.at[c];
        quoted[c] = (char)(byte >= ' ' && byte <= '~' ? byte : '?');
        if (byte == ',' || byte == ';')
            hint = "; separate fields by spaces or tabs, and write a decimal point";
        else if (byte == '\r')
            hint = "; lines must end in LF or CR LF";
        else if (quoted[c] != byte && !*hint)
            hint = "; the file must be plain ASCII or UTF-8 text, with ordinary spaces, and not compressed";
    }
    return tns_refuse(file, field.at, diag, "%s '%s' %s%s", before, quoted, after, hint);
}
