#include "io/text/line.h"

#include "base/digits.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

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

static bool is_comment(tns_span line)
{
    return *line.at == '#' || *line.at == '%' || (line.end - line.at > 1 && memcmp(line.at, "//", 2) == 0);
}

bool tns_next_line(tns_span *text, tns_span *line)
{
    while (next_filled_line(text, line))
        if (!is_comment(*line) || memchr(line->at, '\r', (size_t)(line->end - line->at)))
            return true;
    return false;
}

bool tns_next_comment(tns_span *text, tns_span *line)
{
    return next_filled_line(text, line) && is_comment(*line);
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

bool tns_is_word(tns_span field, const char *word)
{
    return (size_t)(field.end - field.at) == strlen(word) && strncasecmp(field.at, word, strlen(word)) == 0;
}

/* Whether the mark here has a digit before it, and just three after it. */
static bool parts_thousands(tns_span field, const char *mark)
{
    const char *end = mark + 1;
    while (end < field.end && isdigit((unsigned char)*end))
        end++;
    return mark > field.at && isdigit((unsigned char)mark[-1]) && end - mark == 1 + 3;
}

/* Spells the field as strtod takes it, and gives the end of that. NULL if a mark is out of place. */
static char *respell(tns_marks marks, tns_span field, char *copy)
{
    static const char minus_sign[] = "\u2212";
    const char decimal = marks == MARKS_DECIMAL_COMMA ? ',' : '.';
    if (field.end - field.at >= (int)strlen(minus_sign) && memcmp(field.at, minus_sign, strlen(minus_sign)) == 0) {
        field.at += strlen(minus_sign);
        *copy++ = '-';
    }

    bool whole = true, hexadecimal = false;
    for (const char *c = field.at; c < field.end; c++) {
        hexadecimal |= *c == 'x' || *c == 'X';
        if (*c != '.' && *c != ',')
            *copy++ = (char)(!hexadecimal && (*c == 'D' || *c == 'd') ? 'e' : *c); /* Fortran's exponent */
        else if (*c == decimal && marks != MARKS_UNKNOWN)
            *copy++ = '.', whole = false;
        else if (marks == MARKS_PLAIN || marks == MARKS_UNKNOWN || !whole || !parts_thousands(field, c))
            return NULL;
    }
    *copy = '\0';
    return copy;
}

bool tns_real(const tns_file *file, tns_span field, double *value)
{
    if (field.at == field.end || field.end - field.at > LONGEST_NUMBER || (unsigned char)*field.at <= ' ')
        return false;
    char copy[LONGEST_NUMBER + 1], *end = respell(file->marks, field, copy), *parsed = NULL;
    if (end)
        *value = strtod(copy, &parsed);
    return end && parsed == end;
}

const char *tns_loss(tns_span field, double value)
{
    if (isinf(value) && !strchr("fFyY", field.end[-1])) /* as inf and infinity end */
        return "is too large for f64";
    if (digits_were_rounded(field.at, field.end, value))
        return "is an integer that f64 cannot hold; subtract an offset, or add '.0' to have it rounded";
    return NULL;
}

bool tns_whole(const tns_file *file, tns_span field, int64_t *value)
{
    double real;
    if (!tns_real(file, field, &real) || !(real >= 0) || real != floor(real))
        return false;
    *value = real < 0x1p53 ? (int64_t)real : INT64_MAX;
    return true;
}

bool tns_read_numbers(const tns_file *file, tns_span line, const char *what, int count, int64_t most, int64_t *numbers,
                      hbltile_diag *diag)
{
    int found = tns_count_fields(line);
    if (found != count)
        return tns_refuse(file, line.at, diag, "the header should have %d number%s here, for its %s, but has %d", count,
                          count == 1 ? "" : "s", what, found);
    for (tns_span field; tns_next_field(&line, &field); numbers++) {
        if (!tns_whole(file, field, numbers))
            return tns_refuse_field(file, field, "expected an entry or a header, but", "is not a whole number", diag);
        if (*numbers > most)
            return tns_refuse(file, line.at, diag, "the header's %s is past the limit of %lld", what, (long long)most);
    }
    return true;
}

bool tns_set_order(tns_file *file, const char *at, int64_t order, hbltile_diag *diag)
{
    if (order < 1 || order > COO_MAX_ORDER)
        return tns_refuse(file, at, diag, "a tensor has 1 to %d modes, not %lld", COO_MAX_ORDER, (long long)order);
    file->order = (int)order;
    return true;
}

int64_t tns_line_number(const tns_file *file, const char *at)
{
    int64_t line = 1;
    for (const char *next = file->text.bytes; next < at && (next = memchr(next, '\n', (size_t)(at - next))); next++)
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
        if (file->separator && byte == '.' && file->marks == MARKS_UNKNOWN)
            hint = " for certain, since the point could part thousands; save the file without such separators, and "
                   "with commas between its cells";
        else if (file->separator && byte == ',' && (file->marks == MARKS_PLAIN || file->marks == MARKS_UNKNOWN))
            hint = " for certain, since the comma could part thousands or decimals; save the file with decimal points, "
                   "and no other separators";
        else if (file->marks == MARKS_DECIMAL_COMMA && byte == '.')
            hint = "; other numbers in the file have a decimal comma";
        else if (file->marks == MARKS_DECIMAL_POINT && byte == ',')
            hint = "; other numbers in the file have a decimal point";
        else if (!file->separator && (byte == ',' || byte == ';'))
            hint = "; separate fields by spaces or tabs, and write a decimal point";
        else if (byte == '\r')
            hint = "; lines must end in LF or CR LF";
        else if (quoted[c] != byte && !*hint)
            hint = "; write plain digits, without units, and ordinary spaces";
    }
    return tns_refuse(file, field.at, diag, "%s '%s' %s%s", before, quoted, after, hint);
}
