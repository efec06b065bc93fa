#include "lang/einsum_string.h"

#include "base/integer.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* The lexer's names are ASCII, so another character is taken from before it. */
static token next_token(lexer *source, bool any_script)
{
    while (any_script && source->next < source->end && *source->next == ' ')
        source->next++;
    if (!any_script || source->next == source->end || isascii(*source->next))
        return lexer_next(source);

    token letter = {.kind = TOKEN_NAME,
                    .at = {source->line, (int)(source->next - source->line_start) + 1},
                    .begin = source->next++};
    while (source->next < source->end && (*source->next & 0xc0) == 0x80)
        source->next++;
    letter.end = source->next;
    return letter;
}

static bool add_letters(arena *a, einsum_term *term, const token *word, hbltile_diag *diag)
{
    if (!isascii(*word->begin)) {
        *ARENA_PUSH(a, term->letters, term->count) = *word;
        return true;
    }

    for (const char *at = word->begin; at < word->end; at++) {
        const token letter = {.kind = TOKEN_NAME,
                              .at = {word->at.line, word->at.column + (int)(at - word->begin)},
                              .begin = at,
                              .end = at + 1};
        if (strchr("0123456789_", *at))
            return DIAG_FAIL(diag, HBLTILE_INVALID, letter.at, "an index in an einsum string is a letter, not '%c'",
                             *at);
        *ARENA_PUSH(a, term->letters, term->count) = letter;
    }
    return true;
}

static bool read_term(arena *a, lexer *source, bool any_script, einsum_term *term)
{
    token t = next_token(source, any_script);
    while (t.kind == TOKEN_SEPARATOR)
        t = lexer_next(source);
    *term = (einsum_term){.first = t, .ellipsis = -1};

    for (; t.kind == TOKEN_NAME || token_is(&t, "..."); t = next_token(source, any_script)) {
        if (t.kind == TOKEN_NAME) {
            if (!add_letters(a, term, &t, source->diag))
                return false;
            continue;
        }
        if (term->ellipsis >= 0)
            return DIAG_FAIL(source->diag, HBLTILE_INVALID, t.at, "a list of subscripts has at most one '...'");
        term->ellipsis = term->count;
        term->ellipsis_at = t.at;
    }
    term->after = t;
    return t.kind != TOKEN_ERROR;
}

int einsum_letter_order(const void *one, const void *other)
{
    const token *x = one, *y = other;
    return memcmp(x->begin, y->begin, (size_t)min64(x->end - x->begin, y->end - y->begin));
}

static bool check_result(const einsum_string *string, hbltile_diag *diag)
{
    const token *letters = string->result.letters;
    for (const token *letter = letters; letter < letters + string->result.count; letter++) {
        const int length = (int)(letter->end - letter->begin);
        if (!string->letter_count ||
            !bsearch(letter, string->letters, (size_t)string->letter_count, sizeof *letter, einsum_letter_order))
            return DIAG_FAIL(diag, HBLTILE_INVALID, letter->at, "the result's index '%.*s' is in no operand", length,
                             letter->begin);
        for (const token *earlier = letters; earlier < letter; earlier++)
            if (einsum_letter_order(earlier, letter) == 0)
                return DIAG_FAIL(diag, HBLTILE_INVALID, letter->at, "the result has the index '%.*s' twice", length,
                                 letter->begin);
    }
    return true;
}

bool einsum_string_read(arena *a, lexer source, bool any_script, einsum_string *string)
{
    *string = (einsum_string){0};
    token t;
    do {
        einsum_term *operand = ARENA_PUSH(a, string->operands, string->operand_count);
        if (!read_term(a, &source, any_script, operand))
            return false;
        for (int k = 0; k < operand->count; k++)
            *ARENA_PUSH(a, string->letters, string->letter_count) = operand->letters[k];
        t = operand->after;
    } while (token_is(&t, ","));
    if (string->letter_count)
        qsort(string->letters, (size_t)string->letter_count, sizeof(token), einsum_letter_order);

    string->has_result = token_is(&t, "->");
    if (!string->has_result)
        return t.kind == TOKEN_END ||
               DIAG_FAIL(source.diag, HBLTILE_INVALID, t.at, "expected ',' or '->' in the einsum string");
    if (!read_term(a, &source, any_script, &string->result))
        return false;

    for (t = string->result.after; t.kind == TOKEN_SEPARATOR;)
        t = lexer_next(&source);
    if (t.kind != TOKEN_END)
        return DIAG_FAIL(source.diag, HBLTILE_INVALID, t.at,
                         "an einsum string ends with the letters of its one result");
    return check_result(string, source.diag);
}
