#include "lang/lexer.h"

#include "base/utf8.h"

#include <math.h>
#include <string.h>

/* Besides ASCII, what text pasted from a page or a paper holds: the no-break, en, em, figure, thin, zero-width and
 * narrow spaces; the minus sign and the en dash. */
static const char *const blanks[] = {" ",      "\t",     "\f",     "\v",     "\u00a0", "\u2002", "\u2003",
                                     "\u2007", "\u2009", "\u200b", "\u202f", "\ufeff", NULL};
static const char *const minuses[] = {"-", "\u2212", "\u2013", NULL};
static const char *const newlines[] = {"\n", "\r\n", "\r", NULL};
/* A longer sign comes before its prefix. Some are here only so that the parser can say what to write instead. */
static const char *const signs[] = {"...", "**", "*=", "/=", "+=", "<=", ">=", "==", "!=", "+", "*", "/", "%",
                                    "^",   "=",  "<",  ">",  ",",  ":",  "(",  ")",  "[",  "]", "{", "}", NULL};

static bool take(lexer *l, const char *bytes)
{
    if (l->next == l->end || *l->next != *bytes)
        return false;
    size_t length = strlen(bytes);
    if ((size_t)(l->end - l->next) < length || memcmp(l->next, bytes, length) != 0)
        return false;
    l->next += length;
    return true;
}

static const char *take_any(lexer *l, const char *const *choices)
{
    const int first = l->next < l->end ? (unsigned char)*l->next : 0;
    while (*choices && ((unsigned char)**choices != first || !take(l, *choices)))
        choices++;
    return *choices;
}

static int peek(const lexer *l, int ahead)
{
    return l->end - l->next > ahead ? (unsigned char)l->next[ahead] : -1;
}

static bool is_digit(int c)
{
    return c >= '0' && c <= '9';
}

static bool is_letter(int c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

lexer lexer_start(const char *source, size_t length, hbltile_diag *diag)
{
    lexer l = {.next = source + utf8_start(source, length), .end = source + length, .line = 1, .diag = diag};
    l.line_start = l.next;
    return l;
}

static void skip_blanks_and_comment(lexer *l)
{
    while ((peek(l, 0) <= ' ' || peek(l, 0) >= 0x80) && take_any(l, blanks))
        continue;
    if (peek(l, 0) == '#')
        while (l->next < l->end && *l->next != '\n' && *l->next != '\r')
            l->next++;
}

static bool check_length(const lexer *l, const token *t)
{
    return l->next - t->begin <= LEXER_MAX_WORD ||
           DIAG_FAIL(l->diag, HBLTILE_UNSUPPORTED, t->at, "a name or number is longer than the limit of %d characters",
                     LEXER_MAX_WORD);
}

static void skip_digits(lexer *l)
{
    while (is_digit(peek(l, 0)))
        l->next++;
}

static void skip_exponent(lexer *l)
{
    lexer after = *l;
    if (!take(&after, "e") && !take(&after, "E"))
        return;
    if (!take(&after, "+"))
        take_any(&after, minuses);
    if (is_digit(peek(&after, 0))) {
        skip_digits(&after);
        *l = after;
    }
}

static bool read_number(lexer *l, token *t)
{
    skip_digits(l);
    if (take(l, "."))
        skip_digits(l);
    skip_exponent(l);
    if (!check_length(l, t))
        return false;
    char literal[LEXER_MAX_WORD + 1] = {0};
    lexer digits = {.next = t->begin, .end = l->next};
    for (char *c = literal; digits.next < digits.end; c++)
        *c = *(take_any(&digits, minuses) ? "-" : digits.next++);
    t->is_imaginary = !is_letter(peek(l, 1)) && !is_digit(peek(l, 1)) && take(l, "j");
    if (is_letter(peek(l, 0)))
        return DIAG_FAIL(l->diag, HBLTILE_INVALID, t->at, "a letter follows the number %s; a product needs '*': %s*%c",
                         literal, literal, *l->next);
    t->number = number_read(literal);
    return isfinite(t->number.real) ||
           DIAG_FAIL(l->diag, HBLTILE_INVALID, t->at, "the number %s is too large; infinity is written inf", literal);
}

static bool read_sign(lexer *l, token *t)
{
    if (take_any(l, minuses))
        t->sign = take(l, "=") ? "-=" : take(l, ">") ? "->" : "-";
    else
        t->sign = take_any(l, signs);
    if (!t->sign)
        return false;
    if (strchr("([", *t->sign))
        l->open_brackets++;
    else if (strchr(")]", *t->sign))
        l->open_brackets--;
    l->continues = !strchr(")]{}", *t->sign);
    return true;
}

/* The bytes of the UTF-8 character here, or 0 if there is none. The second byte's range rules out overlong forms,
 * surrogates and what lies past U+10FFFF. */
static int multibyte_length(const lexer *l)
{
    int first = peek(l, 0), second = peek(l, 1);
    int length = first > 0xf4 ? 0 : first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : first >= 0xc2 ? 2 : 0;
    for (int k = 1; k < length; k++)
        if ((peek(l, k) & 0xc0) != 0x80)
            return 0;
    int least = first == 0xe0 ? 0xa0 : first == 0xf0 ? 0x90 : 0x80;
    int most = first == 0xed ? 0x9f : first == 0xf4 ? 0x8f : 0xbf;
    return second >= least && second <= most ? length : 0;
}

static void refuse_character(const lexer *l, position at)
{
    int c = peek(l, 0), length = multibyte_length(l);
    if (length)
        diag_set(l->diag, HBLTILE_INVALID, at, "unexpected character '%.*s': names and operators are written in ASCII",
                 length, l->next);
    else if (c > ' ' && c < 0x7f)
        diag_set(l->diag, HBLTILE_INVALID, at, "unexpected character '%c'", c);
    else
        diag_set(l->diag, HBLTILE_INVALID, at, "unexpected byte 0x%02x: a program is UTF-8 text", (unsigned)c);
}

static token_kind read_token(lexer *l, token *t)
{
    l->continues = false;
    if (l->next == l->end)
        return TOKEN_END;
    if (take(l, ";"))
        return TOKEN_SEPARATOR;
    if (is_letter(peek(l, 0))) {
        const char *end = l->next;
        while (end < l->end && (is_letter(*end) || is_digit(*end)))
            end++;
        l->next = end;
        return check_length(l, t) ? TOKEN_NAME : TOKEN_ERROR;
    }
    if (is_digit(peek(l, 0)) || (peek(l, 0) == '.' && is_digit(peek(l, 1))))
        return read_number(l, t) ? TOKEN_NUMBER : TOKEN_ERROR;
    if (read_sign(l, t))
        return TOKEN_SIGN;
    refuse_character(l, t->at);
    return TOKEN_ERROR;
}

token lexer_next(lexer *l)
{
    for (;;) {
        skip_blanks_and_comment(l);
        token t = {.kind = TOKEN_SEPARATOR, .at = {l->line, (int)(l->next - l->line_start) + 1}, .begin = l->next};
        if (peek(l, 0) < ' ' && take_any(l, newlines)) {
            l->line++;
            l->line_start = l->next;
            if (l->open_brackets > 0 || l->continues)
                continue;
        } else {
            t.kind = read_token(l, &t);
        }
        t.end = l->next;
        return t;
    }
}

bool token_is(const token *t, const char *spelling)
{
    if (t->kind == TOKEN_SIGN)
        return *t->sign == *spelling && strcmp(t->sign, spelling) == 0;
    if (t->kind != TOKEN_NAME || *t->begin != *spelling)
        return false;
    size_t length = strlen(spelling);
    return (size_t)(t->end - t->begin) == length && memcmp(t->begin, spelling, length) == 0;
}
