/* The language, by recursive descent. A function that fails has filled in the diagnostic. */
#include "loopnest/notation.h"
#include "loopnest/syntax.h"

#include <math.h>

typedef struct {
    syntax *syntax;
    hbltile_diag *diag;
    lexer lexer;
    token token;              /* the next to be used */
    const char *previous_end; /* of the last one used */
    int nesting, nodes;
    bool in_subscript;
} parser;

/* Words of the language that have no implementation. */
static const char *const unsupported_blocks[] = {"repeat", "for", "fixpoint", "detach", NULL};
static const char *const unsupported_calls[] = {"jvp",   "hvp", "jacobian", "hessian", "inverse",
                                                "solve", "svd", "eigh",     "qr",      NULL};
static const char *const unsupported_attributes[] = {"symmetric", "antisymmetric", NULL};

static void advance(parser *p)
{
    p->previous_end = p->token.end;
    if (p->token.kind != TOKEN_ERROR)
        p->token = lexer_next(&p->lexer);
}

static token look_ahead(const parser *p, int distance)
{
    lexer ahead = p->lexer;
    ahead.diag = NULL;
    token t = p->token;
    while (distance--)
        t = lexer_next(&ahead);
    return t;
}

static bool ahead_is(const parser *p, int distance, const char *spelling)
{
    token t = look_ahead(p, distance);
    return token_is(&t, spelling);
}

static bool at(const parser *p, const char *spelling)
{
    return token_is(&p->token, spelling);
}

static const char *at_any(const parser *p, const char *const *words)
{
    while (*words && !at(p, *words))
        words++;
    return *words;
}

static bool at_statement_end(const parser *p)
{
    return p->token.kind == TOKEN_SEPARATOR || p->token.kind == TOKEN_END;
}

static bool accept(parser *p, const char *spelling)
{
    if (!at(p, spelling))
        return false;
    advance(p);
    return true;
}

static const char *advice(const parser *p)
{
    if (at(p, "**"))
        return "; a power is written with '^'";
    if (at(p, "*=") || at(p, "/="))
        return "; write the array on both sides of '='";
    for (expr_kind kind = EXPR_LESS; kind <= EXPR_GREATER; kind++)
        if (at(p, notation_spelling(kind)))
            return "; each comparison goes in parentheses of its own";
    return "";
}

static void expected(const parser *p, const char *what)
{
    const token *t = &p->token;
    if (t->kind == TOKEN_ERROR)
        return;
    const char *found = t->kind == TOKEN_END ? "the end of the program"
                        : t->kind == TOKEN_SEPARATOR && *t->begin != ';'
                            ? "the end of the line"
                            : arena_format(p->syntax->arena, "'%.*s'", (int)(t->end - t->begin), t->begin);
    diag_set(p->diag, HBLTILE_INVALID, t->at, "expected %s, but found %s%s", what, found, advice(p));
}

static bool expect(parser *p, const char *sign)
{
    if (accept(p, sign))
        return true;
    expected(p, arena_format(p->syntax->arena, "'%s'", sign));
    return false;
}

static bool expect_closing(parser *p, const token *opening)
{
    const char *closing = token_is(opening, "(") ? ")" : "]";
    if (accept(p, closing))
        return true;
    if (at_statement_end(p))
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, opening->at, "this '%s' is never closed", opening->sign);
    expected(p, arena_format(p->syntax->arena, "'%s' to close the '%s' at %d:%d", closing, opening->sign,
                             opening->at.line, opening->at.column));
    return false;
}

static bool refuse_unsupported(const parser *p, const char *word)
{
    return DIAG_FAIL(p->diag, HBLTILE_UNSUPPORTED, p->token.at, "'%s' is not supported by this version", word);
}

static node *new_node(parser *p, node_kind kind, const token *first)
{
    p->nodes++;
    return syntax_node(p->syntax, kind, first);
}

static bool within_limits(const parser *p)
{
    if (p->nesting > SYNTAX_MAX_NESTING)
        return DIAG_FAIL(p->diag, HBLTILE_UNSUPPORTED, p->token.at,
                         "the expression is nested deeper than the limit of %d", SYNTAX_MAX_NESTING);
    if (p->nodes >= SYNTAX_MAX_NODES)
        return DIAG_FAIL(p->diag, HBLTILE_UNSUPPORTED, p->token.at,
                         "the statement has more names, numbers and operations than the limit of %d; split it",
                         SYNTAX_MAX_NODES);
    return true;
}

/* NULL if the operand or, for an operation of two, the second is. */
static node *operation(parser *p, expr_kind kind, const token *first, node *operand, node *second)
{
    if (!operand || (expr_operand_count(kind) == 2 && !second))
        return NULL;
    node *n = new_node(p, NODE_OPERATION, first);
    n->operation = kind;
    n->end = p->previous_end;
    syntax_add_child(p->syntax, n, operand);
    if (second)
        syntax_add_child(p->syntax, n, second);
    return n;
}

static node *name(parser *p, const char *what)
{
    if (p->token.kind != TOKEN_NAME) {
        expected(p, what);
        return NULL;
    }
    node *n = new_node(p, NODE_NAME, &p->token);
    n->name = syntax_symbol(p->syntax, n->begin, (size_t)(n->end - n->begin));
    advance(p);
    return n;
}

/* names = NAME {"," NAME} */
static bool names(parser *p, const char *what, node ***list, int *count)
{
    do {
        node *n = name(p, what);
        if (!n)
            return false;
        *ARENA_PUSH(p->syntax->arena, *list, *count) = n;
    } while (accept(p, ","));
    return true;
}

static node *expression(parser *p);
static node *signed_power(parser *p);

static bool add_argument(parser *p, node *parent, node *(*rule)(parser *), bool is_subscript)
{
    bool outer = p->in_subscript;
    p->in_subscript = is_subscript;
    node *child = rule(p);
    p->in_subscript = outer;
    if (child)
        syntax_add_child(p->syntax, parent, child);
    return child;
}

/* brackets = {"[" expression {"," expression} "]"}, which make a name an element */
static bool brackets(parser *p, node *n, bool are_subscripts)
{
    for (token opening = p->token; accept(p, "["); opening = p->token) {
        n->kind = NODE_ELEMENT;
        if (at(p, "]"))
            return DIAG_FAIL(p->diag, HBLTILE_INVALID, opening.at, "empty brackets: a scalar is written without them");
        do {
            if (n->count == ARRAY_MAX_RANK)
                return DIAG_FAIL(p->diag, HBLTILE_UNSUPPORTED, n->at, "'%s' has more axes than the limit of %d",
                                 n->name->text, ARRAY_MAX_RANK);
            if (!add_argument(p, n, expression, are_subscripts))
                return false;
        } while (accept(p, ","));
        if (!expect_closing(p, &opening))
            return false;
    }
    n->end = p->previous_end;
    if (are_subscripts && n->kind == NODE_ELEMENT)
        syntax_note_element(n);
    return true;
}

/* comparison = expression [("<" | "<=" | "==" | "!=" | ">=" | ">") expression] */
static node *comparison(parser *p)
{
    token first = p->token;
    node *left = expression(p);
    for (expr_kind kind = EXPR_LESS; left && kind <= EXPR_GREATER; kind++)
        if (accept(p, notation_spelling(kind)))
            return operation(p, kind, &first, left, expression(p));
    return left;
}

/* After "sum" "(": names ":" comparison */
static bool sum_arguments(parser *p, node *n)
{
    if (!ahead_is(p, 1, ",") && !ahead_is(p, 1, ":"))
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, n->at, "a sum names its indices first, as in sum(j, k: A[j,k])");
    if (!names(p, "an index", &n->children, &n->count))
        return false;
    for (int k = 0; k < n->count; k++)
        n->children[k]->name->in_subscript = true;
    return expect(p, ":") && add_argument(p, n, comparison, false);
}

static bool function_arguments(parser *p, node *n)
{
    do {
        if (!add_argument(p, n, comparison, p->in_subscript))
            return false;
    } while (accept(p, ","));
    const char *function = notation_spelling(n->operation);
    if (n->count == expr_operand_count(n->operation) || !at(p, ")"))
        return true;
    if (expr_operand_count(n->operation) == 1)
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, n->at, "%s takes one argument", function);
    return DIAG_FAIL(p->diag, HBLTILE_INVALID, n->at,
                     "%s takes two arguments; to reduce over an index, write m %s= x[i]", function, function);
}

static bool len_argument(parser *p, node *n)
{
    node *index = name(p, "an index");
    if (index) {
        index->name->in_subscript = true;
        syntax_add_child(p->syntax, n, index);
    }
    return index;
}

static bool identify_function(const parser *p, node *n)
{
    n->kind = at(p, "sum") ? NODE_SUM : at(p, "len") ? NODE_LEN : at(p, "value") ? NODE_VALUE : NODE_OPERATION;
    if (n->kind != NODE_OPERATION)
        return true;
    for (n->operation = EXPR_ABS; n->operation <= EXPR_MIN; n->operation++)
        if (at(p, notation_spelling(n->operation)))
            return true;
    int length = (int)(n->end - n->begin);
    if (at_any(p, unsupported_calls))
        return refuse_unsupported(p, at_any(p, unsupported_calls));
    if (at(p, "grad") || at(p, "vjp"))
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, n->at, "%.*s is a statement of its own: G = %.*s(...)", length,
                         n->begin, length, n->begin);
    return DIAG_FAIL(p->diag, HBLTILE_INVALID, n->at,
                     "unknown function '%.*s': there are exp, log, sqrt, tanh, sin, cos, abs, max, min, sum, len and "
                     "value, and subscripts go in square brackets",
                     length, n->begin);
}

/* call = NAME "(" arguments ")" */
static node *call(parser *p)
{
    node *n = new_node(p, NODE_OPERATION, &p->token);
    if (!identify_function(p, n))
        return NULL;
    advance(p);
    token opening = p->token;
    advance(p);
    bool read = n->kind == NODE_SUM     ? sum_arguments(p, n)
                : n->kind == NODE_LEN   ? len_argument(p, n)
                : n->kind == NODE_VALUE ? add_argument(p, n, expression, true)
                                        : function_arguments(p, n);
    if (!read || !expect_closing(p, &opening))
        return NULL;
    n->end = p->previous_end;
    return n;
}

/* primary = NUMBER | "inf" | "(" comparison ")" | call | NAME brackets */
static node *primary(parser *p)
{
    token first = p->token;
    if (first.kind == TOKEN_NUMBER || (at(p, "inf") && !p->in_subscript && !ahead_is(p, 1, "["))) {
        if (first.kind == TOKEN_NAME)
            first.number = number_of_real(HUGE_VAL);
        advance(p);
        return new_node(p, NODE_NUMBER, &first);
    }
    if (accept(p, "(")) {
        node *inner = comparison(p);
        if (!inner || !expect_closing(p, &first))
            return NULL;
        inner->parenthesised = true;
        return inner;
    }
    if (first.kind == TOKEN_NAME && ahead_is(p, 1, "("))
        return call(p);
    node *n = name(p, "a number, a name or '('");
    if (!n || !brackets(p, n, true))
        return NULL;
    if (n->kind == NODE_NAME)
        *(p->in_subscript ? &n->name->in_subscript : &n->name->stands_alone) = true;
    return n;
}

/* power = primary ["^" signed_power] */
static node *power(parser *p)
{
    token first = p->token;
    node *base = primary(p);
    return base && accept(p, "^") ? operation(p, EXPR_POWER, &first, base, signed_power(p)) : base;
}

/* signed_power = ("-" | "+") signed_power | power. Every cycle of the grammar passes through here. */
static node *signed_power(parser *p)
{
    token first = p->token;
    p->nesting++;
    node *n = !within_limits(p) ? NULL
              : accept(p, "-")  ? operation(p, EXPR_NEGATE, &first, signed_power(p), NULL)
              : accept(p, "+")  ? signed_power(p)
                                : power(p);
    p->nesting--;
    return n;
}

static node *chain(parser *p, node *(*operand)(parser *), expr_kind one, expr_kind other)
{
    token first = p->token;
    node *left = operand(p);
    while (left && (at(p, notation_spelling(one)) || at(p, notation_spelling(other)))) {
        expr_kind kind = at(p, notation_spelling(one)) ? one : other;
        advance(p);
        left = operation(p, kind, &first, left, operand(p));
    }
    return left;
}

/* term = signed_power {("*" | "/") signed_power} */
static node *term(parser *p)
{
    return chain(p, signed_power, EXPR_MULTIPLY, EXPR_DIVIDE);
}

/* expression = term {("+" | "-") term} */
static node *expression(parser *p)
{
    return chain(p, term, EXPR_ADD, EXPR_SUBTRACT);
}

/* After "size" or "const": names "=" expression */
static bool definition(parser *p, clause *c)
{
    if (!names(p, "a name", &c->names, &c->name_count) || !expect(p, "="))
        return false;
    for (int k = 0; k < c->name_count; k++)
        c->names[k]->name->definitions++;
    c->right = expression(p);
    if (c->right && at(p, ","))
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, p->token.at,
                         "each value needs a statement of its own, as in size i = 2; size j = 3");
    return c->right;
}

static bool accept_type(parser *p, dtype *type)
{
    for (*type = 0; *type < DTYPE_COUNT; ++*type)
        if (accept(p, dtype_name(*type)))
            return true;
    return false;
}

/* After "array": NAME brackets [TYPE] ["pad" expression]; the last two in either order */
static bool declaration(parser *p, clause *c)
{
    c->left = name(p, "the array's name");
    if (!c->left || !brackets(p, c->left, false))
        return false;
    while (!at_statement_end(p)) {
        if (at_any(p, unsupported_attributes))
            return refuse_unsupported(p, at_any(p, unsupported_attributes));
        if (!c->typed && accept_type(p, &c->type)) {
            c->typed = true;
        } else if (!c->right && accept(p, "pad")) {
            c->right = expression(p);
            if (!c->right)
                return false;
        } else {
            expected(p, "one storage type (f64, f32, f16, bf16, i32, i16, i8), one 'pad', or the end of the statement");
            return false;
        }
    }
    return true;
}

/* ("grad" | "vjp") "(" names ")" */
static bool derivative_call(parser *p, clause *c)
{
    token function = p->token;
    bool seeded = at(p, "vjp");
    const char *form = seeded ? "G = vjp(Y, A, U)" : "G = grad(loss, A)";
    c->kind = CLAUSE_DERIVATIVE;
    advance(p);
    token opening = p->token;
    advance(p);
    if (!names(p, "an array's name", &c->names, &c->name_count))
        return false;
    bool subscripted = at(p, "[");
    if (!subscripted && !expect_closing(p, &opening))
        return false;
    if (subscripted || c->left->kind != NODE_NAME || c->accumulates || c->name_count != (seeded ? 3 : 2) ||
        p->token.kind == TOKEN_SIGN)
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, function.at,
                         "a derivative is a statement of its own on whole arrays, without subscripts: %s", form);
    return true;
}

/* "=" | "+=" | "-=" | "max=" | "min=" */
static bool assignment_sign(parser *p, clause *c)
{
    c->reduce = accept(p, "max") ? REDUCE_MAX : accept(p, "min") ? REDUCE_MIN : REDUCE_SUM;
    c->subtracts = at(p, "-=");
    c->accumulates = !at(p, "=") || c->reduce != REDUCE_SUM;
    if (accept(p, "=") || (c->reduce == REDUCE_SUM && (accept(p, "+=") || accept(p, "-="))))
        return true;
    expected(p, c->reduce == REDUCE_SUM ? "'=', '+=', '-=', 'max=' or 'min='" : "'='");
    return false;
}

/* Only decompositions have several results. */
static bool refuse_several_results(parser *p)
{
    position comma = p->token.at;
    while (!at_statement_end(p) && p->token.kind != TOKEN_ERROR && !accept(p, "="))
        advance(p);
    if (at_any(p, unsupported_calls))
        return refuse_unsupported(p, at_any(p, unsupported_calls));
    return DIAG_FAIL(p->diag, HBLTILE_INVALID, comma,
                     "a statement writes one array, and an einsum string needs '->', as in 'ik,kj->ij'");
}

/* assignment = NAME brackets assignment_sign (derivative_call | expression) */
static bool assignment(parser *p, clause *c)
{
    c->kind = CLAUSE_ASSIGNMENT;
    if (at(p, "+") || at(p, "-") || at(p, "*") || at(p, "/"))
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, p->token.at,
                         "a statement cannot start with '%s'; to continue one, put the operator at the end of its line",
                         p->token.sign);
    c->left = name(p, "a statement");
    if (!c->left || !brackets(p, c->left, true))
        return false;
    if (at(p, ","))
        return refuse_several_results(p);
    if (!assignment_sign(p, c))
        return false;
    if ((at(p, "grad") || at(p, "vjp")) && ahead_is(p, 1, "("))
        return derivative_call(p, c);
    c->right = expression(p);
    return c->right && (!at(p, "where") || refuse_unsupported(p, "where"));
}

/* A word is a keyword only if the statement cannot assign to an array of that name. */
static bool may_be_keyword(const parser *p)
{
    token second = look_ahead(p, 1);
    if (token_is(&second, "max") || token_is(&second, "min"))
        return at(p, "size") || at(p, "const") || !ahead_is(p, 2, "=");
    return second.kind == TOKEN_NAME || second.kind == TOKEN_NUMBER || token_is(&second, "(");
}

/* clause = ("size" | "const") definition | "array" declaration | "output" names | [NAME ":"] assignment */
static bool read_clause(parser *p, clause *c)
{
    p->nodes = 0;
    c->at = p->token.at;
    if (p->token.kind == TOKEN_NAME && ahead_is(p, 1, ":")) {
        c->label = syntax_symbol(p->syntax, p->token.begin, (size_t)(p->token.end - p->token.begin));
        advance(p);
        advance(p);
        c->at = p->token.at;
    }
    if (!may_be_keyword(p))
        return assignment(p, c);
    if (at_any(p, unsupported_blocks))
        return refuse_unsupported(p, at_any(p, unsupported_blocks));
    c->kind = accept(p, "size")     ? CLAUSE_SIZE
              : accept(p, "const")  ? CLAUSE_CONST
              : accept(p, "array")  ? CLAUSE_ARRAY
              : accept(p, "output") ? CLAUSE_OUTPUT
                                    : CLAUSE_ASSIGNMENT;
    if (c->kind == CLAUSE_ASSIGNMENT)
        return assignment(p, c);
    if (c->label)
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, c->at, "the label '%s' must stand before an assignment",
                         c->label->text);
    if (c->kind == CLAUSE_OUTPUT)
        return names(p, "an array's name", &c->names, &c->name_count);
    return c->kind == CLAUSE_ARRAY ? declaration(p, c) : definition(p, c);
}

bool grammar_read(syntax *s, lexer source)
{
    parser p = {.syntax = s, .diag = source.diag, .lexer = source};
    for (advance(&p); p.token.kind != TOKEN_END; advance(&p)) {
        if (p.token.kind == TOKEN_SEPARATOR)
            continue;
        if (s->clause_count == SYNTAX_MAX_STATEMENTS)
            return DIAG_FAIL(p.diag, HBLTILE_UNSUPPORTED, p.token.at,
                             "the program has more statements than the limit of %d", SYNTAX_MAX_STATEMENTS);
        if (!read_clause(&p, ARENA_PUSH(s->arena, s->clauses, s->clause_count)))
            return false;
        if (!at_statement_end(&p)) {
            expected(&p, "an operator or the end of the statement");
            return false;
        }
    }
    return true;
}
