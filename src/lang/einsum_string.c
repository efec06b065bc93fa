#include "lang/einsum_string.h"

#include <string.h>

static bool add_letters(arena *a, einsum_term *term, const token *word, hbltile_diag *diag)
{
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

static bool read_term(arena *a, lexer *source, einsum_term *term)
{
    token t = lexer_next(source);
    while (t.kind == TOKEN_SEPARATOR)
        t = lexer_next(source);
    *term = (einsum_term){.first = t, .ellipsis = -1};

    for (; t.kind == TOKEN_NAME || token_is(&t, "..."); t = lexer_next(source)) {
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

static bool check_result(const einsum_string *string, hbltile_diag *diag)
{
    const token *letters = string->result.letters;
    for (int axis = 0; axis < string->result.count; axis++) {
        const char index = *letters[axis].begin;
        if (!string->uses[(int)index])
            return DIAG_FAIL(diag, HBLTILE_INVALID, letters[axis].at, "the result's index '%c' is in no operand",
                             index);
        for (int earlier = 0; earlier < axis; earlier++)
            if (*letters[earlier].begin == index)
                return DIAG_FAIL(diag, HBLTILE_INVALID, letters[axis].at, "the result has the index '%c' twice", index);
    }
    return true;
}

bool einsum_string_read(arena *a, lexer source, einsum_string *string)
{
    *string = (einsum_string){0};
    token t;
    do {
        einsum_term *operand = ARENA_PUSH(a, string->operands, string->operand_count);
        if (!read_term(a, &source, operand))
            return false;
        for (int k = 0; k < operand->count; k++)
            string->uses[(int)*operand->letters[k].begin]++;
        t = operand->after;
    } while (token_is(&t, ","));

    string->has_result = token_is(&t, "->");
    if (!string->has_result)
        return t.kind == TOKEN_END ||
               DIAG_FAIL(source.diag, HBLTILE_INVALID, t.at, "expected ',' or '->' in the einsum string");
    if (!read_term(a, &source, &string->result))
        return false;

    for (t = string->result.after; t.kind == TOKEN_SEPARATOR;)
        t = lexer_next(&source);
    if (t.kind != TOKEN_END)
        return DIAG_FAIL(source.diag, HBLTILE_INVALID, t.at,
                         "an einsum string ends with the letters of its one result");
    return check_result(string, source.diag);
}
