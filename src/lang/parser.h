/* Tokens and expressions, by recursive descent. A function that fails has filled in the diagnostic. */
#ifndef LANG_PARSER_H
#define LANG_PARSER_H

#include "lang/syntax.h"

typedef struct {
    syntax *syntax;
    hbltile_diag *diag;
    lexer lexer;
    token token;              /* the next to be used */
    const char *previous_end; /* of the last one used */
    int nesting, nodes;
    bool in_subscript;
    const user_function *defining;
    int applied_nodes;
    struct function_use *use; /* of the function over arrays whose body is being read, or NULL */
} parser;

void parser_advance(parser *p);
token parser_look_ahead(const parser *p, int distance);
bool parser_ahead_is(const parser *p, int distance, const char *spelling);
bool parser_at(const parser *p, const char *spelling);
/* The word of the list, which ends in NULL, that comes next; or NULL. */
const char *parser_at_any(const parser *p, const char *const *words);
/* The function whose call comes next, or NULL. */
const statement_function *parser_at_function(const parser *p);
/* Whether the name that comes next is a function of the language. */
bool parser_at_built_in(const parser *p);
bool parser_at_statement_end(const parser *p);
bool parser_accept(parser *p, const char *spelling);

void parser_expected(const parser *p, const char *what);
bool parser_expect(parser *p, const char *sign);
bool parser_expect_closing(parser *p, const token *opening);
bool parser_refuse_unsupported(const parser *p, const char *word);

node *parser_name(parser *p, const char *what);
bool parser_names(parser *p, const char *what, node ***list, int *count);
bool parser_brackets(parser *p, node *n, bool are_subscripts);
node *parser_comparison(parser *p);
node *parser_expression(parser *p);

#endif
