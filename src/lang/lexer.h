/* A program's text as tokens. */
#ifndef LANG_LEXER_H
#define LANG_LEXER_H

#include "loopnest/number.h"

enum { LEXER_MAX_WORD = 255 }; /* bytes of a name or a number */

typedef enum {
    TOKEN_END,
    TOKEN_ERROR,     /* the diagnostic has been filled in */
    TOKEN_SEPARATOR, /* `;`, or a newline that ends a statement */
    TOKEN_NAME,
    TOKEN_NUMBER,
    TOKEN_SIGN /* an operator or a bracket */
} token_kind;

typedef struct {
    token_kind kind;
    position at;
    const char *begin, *end;
    const char *sign; /* in ASCII */
    number number;
    bool is_imaginary; /* the number ends in j */
} token;

/* A copy can read ahead. */
typedef struct {
    const char *next, *end, *line_start;
    int line;
    int open_brackets;
    bool continues; /* the last token was an operator */
    hbltile_diag *diag;
} lexer;

lexer lexer_start(const char *source, size_t length, hbltile_diag *diag);
token lexer_next(lexer *l);
/* Whether the token is this name or sign. */
bool token_is(const token *t, const char *spelling);

#endif
