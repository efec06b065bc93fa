#include "lang/parser.h"

#include "lang/array_function.h"
#include "loopnest/operations.h"

#include <math.h>

void parser_advance(parser *p)
{
    p->previous_end = p->token.end;
    if (p->token.kind != TOKEN_ERROR)
        p->token = lexer_next(&p->lexer);
}

token parser_look_ahead(const parser *p, int distance)
{
    lexer ahead = p->lexer;
    ahead.diag = NULL;
    token t = p->token;
    while (distance--)
        t = lexer_next(&ahead);
    return t;
}

bool parser_ahead_is(const parser *p, int distance, const char *spelling)
{
    token t = parser_look_ahead(p, distance);
    return token_is(&t, spelling);
}

bool parser_at(const parser *p, const char *spelling)
{
    return token_is(&p->token, spelling);
}

const char *parser_at_any(const parser *p, const char *const *words)
{
    while (*words && !parser_at(p, *words))
        words++;
    return *words;
}

const statement_function *parser_at_function(const parser *p)
{
    static const statement_function functions[] = {
        {"grad", CLAUSE_DERIVATIVE, DERIVATIVE_VJP, 1, 2, 2, .form = "G = grad(loss, A)"},
        {"vjp", CLAUSE_DERIVATIVE, DERIVATIVE_VJP, 1, 3, 3, .form = "G = vjp(Y, A, U)"},
        {"jvp", CLAUSE_DERIVATIVE, DERIVATIVE_JVP, 1, 3, 3, .form = "D = jvp(Y, A, V)"},
        {"hvp", CLAUSE_DERIVATIVE, DERIVATIVE_HVP, 1, 3, 3, .form = "P = hvp(loss, A, V)"},
        {"jacobian", CLAUSE_DERIVATIVE, DERIVATIVE_JACOBIAN, 1, 2, 2, .form = "J = jacobian(Y, A)"},
        {"hessian", CLAUSE_DERIVATIVE, DERIVATIVE_HESSIAN, 1, 2, 3,
         .form = "H = hessian(loss, A) or hessian(loss, A, B)"},
        {"inverse", CLAUSE_CALL, CALL_INVERSE, 1, 1, 1, .form = "Hinv = inverse(H)"},
        {"solve", CLAUSE_CALL, CALL_SOLVE, 1, 2, 2, .form = "x = solve(H, b) or x[n,s] = solve(G[n,r,s], y[n,r])"},
        {"eigh", CLAUSE_CALL, CALL_EIGH, 2, 1, 1, .form = "w[m], U[i,m] = eigh(H[i,j])"},
        {"svd", CLAUSE_CALL, CALL_SVD, 3, 1, 1, .form = "U[i,m], S[m], V[m,j] = svd(A[i,j])"},
        {"qr", CLAUSE_CALL, CALL_QR, 2, 1, 1, .form = "Q[i,m], R[m,j] = qr(A[i,j])"},
        {"complex_eigh", CLAUSE_CALL, CALL_EIGH, 2, 1, 1, true, "w[m], U[i,m] = complex_eigh(H[i,j])"},
        {"complex_svd", CLAUSE_CALL, CALL_SVD, 3, 1, 1, true, "U[i,m], S[m], V[m,j] = complex_svd(A[i,j])"},
        {"complex_qr", CLAUSE_CALL, CALL_QR, 2, 1, 1, true, "Q[i,m], R[m,j] = complex_qr(A[i,j])"}};
    for (size_t k = 0; k < sizeof functions / sizeof *functions; k++)
        if (parser_at(p, functions[k].name) && parser_ahead_is(p, 1, "("))
            return &functions[k];
    return NULL;
}

bool parser_at_statement_end(const parser *p)
{
    return p->token.kind == TOKEN_SEPARATOR || p->token.kind == TOKEN_END || parser_at(p, "}");
}

bool parser_accept(parser *p, const char *spelling)
{
    if (!parser_at(p, spelling))
        return false;
    parser_advance(p);
    return true;
}

static const char *advice(const parser *p)
{
    if (parser_at(p, "**"))
        return "; a power is written with '^'";
    if (parser_at(p, "/="))
        return "; write the array on both sides of '='";
    for (int kind = 0; kind < EXPR_KIND_COUNT; kind++)
        if (expr_has(kind, OP_COMPARISON) && parser_at(p, expr_spelling(kind)))
            return "; each comparison goes in parentheses of its own";
    return "";
}

void parser_expected(const parser *p, const char *what)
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

bool parser_expect(parser *p, const char *sign)
{
    if (parser_accept(p, sign))
        return true;
    parser_expected(p, arena_format(p->syntax->arena, "'%s'", sign));
    return false;
}

bool parser_expect_closing(parser *p, const token *opening)
{
    const char *closing = token_is(opening, "(") ? ")" : "]";
    if (parser_accept(p, closing))
        return true;
    if (parser_at_statement_end(p))
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, opening->at, "this '%s' is never closed", opening->sign);
    parser_expected(p, arena_format(p->syntax->arena, "'%s' to close the '%s' at %d:%d", closing, opening->sign,
                                    opening->at.line, opening->at.column));
    return false;
}

bool parser_refuse_unsupported(const parser *p, const char *word)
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
static node *operation_node(parser *p, expr_kind kind, const token *first, node *operand, node *second)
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

node *parser_name(parser *p, const char *what)
{
    if (p->token.kind != TOKEN_NAME) {
        parser_expected(p, what);
        return NULL;
    }
    node *n = new_node(p, NODE_NAME, &p->token);
    n->name = syntax_symbol(p->syntax, n->begin, (size_t)(n->end - n->begin));
    parser_advance(p);
    return array_function_rename(p, n) ? n : NULL;
}

/* names = NAME {"," NAME} */
bool parser_names(parser *p, const char *what, node ***list, int *count)
{
    do {
        node *n = parser_name(p, what);
        if (!n)
            return false;
        *ARENA_PUSH(p->syntax->arena, *list, *count) = n;
    } while (parser_accept(p, ","));
    return true;
}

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
bool parser_brackets(parser *p, node *n, bool are_subscripts)
{
    for (token opening = p->token; parser_accept(p, "["); opening = p->token) {
        n->kind = NODE_ELEMENT;
        if (parser_at(p, "]"))
            return DIAG_FAIL(p->diag, HBLTILE_INVALID, opening.at, "empty brackets: a scalar is written without them");
        do {
            if (n->count == ARRAY_MAX_RANK)
                return DIAG_FAIL(p->diag, HBLTILE_UNSUPPORTED, n->at, "'%s' has more axes than the limit of %d",
                                 n->name->text, ARRAY_MAX_RANK);
            if (!add_argument(p, n, parser_expression, are_subscripts))
                return false;
        } while (parser_accept(p, ","));
        if (!parser_expect_closing(p, &opening))
            return false;
    }
    n->end = p->previous_end;
    if (are_subscripts && n->kind == NODE_ELEMENT)
        syntax_note_element(n);
    return true;
}

/* comparison = expression [("<" | "<=" | "==" | "!=" | ">=" | ">") expression] */
node *parser_comparison(parser *p)
{
    token first = p->token;
    node *left = parser_expression(p);
    for (int kind = 0; left && kind < EXPR_KIND_COUNT; kind++)
        if (expr_has(kind, OP_COMPARISON) && parser_accept(p, expr_spelling(kind)))
            return operation_node(p, kind, &first, left, parser_expression(p));
    return left;
}

/* After the name of a reduction and "(": names ":" comparison */
static bool reduction_arguments(parser *p, node *n)
{
    const int length = (int)(n->end - n->begin);
    if (!parser_ahead_is(p, 1, ",") && !parser_ahead_is(p, 1, ":"))
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, n->at, "a %s names its indices first, as in %.*s(j, k: A[j,k])",
                         n->reduce == REDUCE_SUM       ? "sum"
                         : n->reduce == REDUCE_PRODUCT ? "product"
                                                       : "reduction",
                         length, n->begin);
    if (!parser_names(p, "an index", &n->children, &n->count))
        return false;
    for (int k = 0; k < n->count; k++)
        n->children[k]->name->in_subscript = true;
    return parser_expect(p, ":") && add_argument(p, n, parser_comparison, false);
}

/* A function's body counts toward the limits wherever it is used, so nothing grows unseen. */
static bool count_application(parser *p, const node *n)
{
    const user_function *f = n->name->function;
    if (n->count != f->parameter_count && parser_at(p, ")"))
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, n->at, "%s takes %d argument%s", f->name->text, f->parameter_count,
                         f->parameter_count == 1 ? "" : "s");
    p->nodes += f->nodes;
    p->applied_nodes += f->nodes;
    bool is_long = p->nodes >= SYNTAX_MAX_NODES;
    return (!is_long && p->applied_nodes <= SYNTAX_MAX_APPLIED_NODES) ||
           DIAG_FAIL(p->diag, HBLTILE_UNSUPPORTED, n->at,
                     "with %s written out, the %s more names, numbers and operations than the limit of %d",
                     f->name->text, is_long ? "statement has" : "program's functions have",
                     is_long ? SYNTAX_MAX_NODES : SYNTAX_MAX_APPLIED_NODES);
}

static bool function_arguments(parser *p, node *n)
{
    do {
        if (!add_argument(p, n, parser_comparison, p->in_subscript))
            return false;
    } while (parser_accept(p, ","));
    if (n->kind == NODE_APPLICATION)
        return count_application(p, n);
    const char *function = expr_spelling(n->operation);
    if (n->count == expr_operand_count(n->operation) || !parser_at(p, ")"))
        return true;
    if (expr_operand_count(n->operation) == 1)
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, n->at, "%s takes one argument", function);
    if (n->operation == EXPR_WHEN)
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, n->at, "when takes a test and a value, as in when(x > 0, log(x))");
    if (n->operation == EXPR_ATAN2)
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, n->at, "atan2 takes two arguments, as in atan2(y, x)");
    return DIAG_FAIL(p->diag, HBLTILE_INVALID, n->at,
                     "%s takes two arguments; to reduce over an index, write %s(i: x[i]) or m %s= x[i]", function,
                     function, function);
}

static bool len_argument(parser *p, node *n)
{
    node *index = parser_name(p, "an index");
    if (index) {
        index->name->in_subscript = true;
        syntax_add_child(p->syntax, n, index);
    }
    return index;
}

/* Whether the application that comes next starts with names ":" */
static bool binds_indices(const parser *p)
{
    parser ahead = *p;
    ahead.lexer.diag = NULL;
    parser_advance(&ahead);
    do {
        parser_advance(&ahead);
        if (ahead.token.kind != TOKEN_NAME)
            return false;
        parser_advance(&ahead);
    } while (parser_at(&ahead, ","));
    return parser_at(&ahead, ":");
}

static bool identify_reduction(const parser *p, node *n)
{
    static const struct {
        const char *name;
        reduction reduce;
        bool finds_place, is_also_operation;
    } reductions[] = {{"sum", REDUCE_SUM, false, false},   {"prod", REDUCE_PRODUCT, false, false},
                      {"max", REDUCE_MAX, false, true},    {"min", REDUCE_MIN, false, true},
                      {"argmax", REDUCE_MAX, true, false}, {"argmin", REDUCE_MIN, true, false}};
    for (size_t k = 0; k < sizeof reductions / sizeof *reductions; k++)
        if (parser_at(p, reductions[k].name) && (!reductions[k].is_also_operation || binds_indices(p))) {
            n->reduce = reductions[k].reduce;
            n->finds_place = reductions[k].finds_place;
            return true;
        }
    return false;
}

static bool identify_built_in(const parser *p, node *n)
{
    n->kind = identify_reduction(p, n) ? NODE_REDUCTION
              : parser_at(p, "len")    ? NODE_LEN
              : parser_at(p, "value")  ? NODE_VALUE
                                       : NODE_OPERATION;
    if (n->kind != NODE_OPERATION)
        return true;
    for (n->operation = 0; (int)n->operation < EXPR_KIND_COUNT; n->operation++)
        if (expr_has(n->operation, OP_FUNCTION) && parser_at(p, expr_spelling(n->operation)))
            return true;
    return false;
}

/* Whether the name is also free for a program's own function. */
static bool is_replaceable(const node *n)
{
    return n->finds_place || (n->kind == NODE_OPERATION && expr_has(n->operation, OP_REPLACEABLE));
}

bool parser_at_built_in(const parser *p)
{
    node n = {0};
    return (identify_built_in(p, &n) && !is_replaceable(&n)) || parser_at_function(p);
}

static bool identify_function(const parser *p, node *n)
{
    int length = (int)(n->end - n->begin);
    if (identify_built_in(p, n) && !(is_replaceable(n) && syntax_symbol(p->syntax, n->begin, (size_t)length)->function))
        return true;
    n->kind = NODE_APPLICATION;
    n->name = syntax_symbol(p->syntax, n->begin, (size_t)length);
    if (n->name->function)
        return true;
    if (p->defining && p->defining->name == n->name)
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, n->at,
                         "%s cannot use itself: there is no recursion, but a repeat block can iterate", n->name->text);
    if (n->name->array_function)
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, n->at,
                         "%s takes whole arrays, so it is a statement of its own: Y = %s(X)", n->name->text,
                         n->name->text);
    if (parser_at_function(p))
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, n->at, "%.*s is a statement of its own: G = %.*s(...)", length,
                         n->begin, length, n->begin);
    return DIAG_FAIL(
        p->diag, HBLTILE_INVALID, n->at,
        "unknown function '%.*s': it is not one of the language's, such as exp, erf, sigmoid, max, when or sum, "
        "no `function` has defined it by now, and subscripts go in square brackets",
        length, n->begin);
}

/* application = NAME "(" arguments ")" */
static node *application(parser *p)
{
    node *n = new_node(p, NODE_OPERATION, &p->token);
    if (!identify_function(p, n))
        return NULL;
    parser_advance(p);
    token opening = p->token;
    parser_advance(p);
    bool read = n->kind == NODE_REDUCTION ? reduction_arguments(p, n)
                : n->kind == NODE_LEN     ? len_argument(p, n)
                : n->kind == NODE_VALUE   ? add_argument(p, n, parser_expression, true)
                                          : function_arguments(p, n);
    if (!read || !parser_expect_closing(p, &opening))
        return NULL;
    n->end = p->previous_end;
    return n;
}

/* primary = NUMBER | "inf" | "(" comparison ")" | application | NAME brackets */
static node *primary(parser *p)
{
    token first = p->token;
    if (first.kind == TOKEN_NUMBER || (parser_at(p, "inf") && !p->in_subscript && !parser_ahead_is(p, 1, "["))) {
        if (first.kind == TOKEN_NAME)
            first.number = number_of_real(HUGE_VAL);
        if (first.is_imaginary && p->in_subscript) {
            diag_set(p->diag, HBLTILE_INVALID, first.at, "%.*s is an imaginary number; a product needs '*': %.*s*j",
                     (int)(first.end - first.begin), first.begin, (int)(first.end - first.begin - 1), first.begin);
            return NULL;
        }
        parser_advance(p);
        node *literal = new_node(p, NODE_NUMBER, &first);
        return first.is_imaginary ? operation_node(p, EXPR_IMAGINARY, &first, literal, NULL) : literal;
    }
    if (parser_accept(p, "(")) {
        node *inner = parser_comparison(p);
        if (!inner || !parser_expect_closing(p, &first))
            return NULL;
        inner->parenthesised = true;
        return inner;
    }
    if (first.kind == TOKEN_NAME && parser_ahead_is(p, 1, "("))
        return application(p);
    node *n = parser_name(p, "a number, a name or '('");
    if (!n || !parser_brackets(p, n, true))
        return NULL;
    for (int k = 0; p->defining && n->kind == NODE_NAME && k < p->defining->parameter_count; k++)
        if (p->defining->parameters[k]->name == n->name) {
            n->kind = NODE_PARAMETER;
            n->parameter = k;
        }
    if (n->kind == NODE_NAME && !p->in_subscript && symbol_is_complex_const(n->name)) {
        n->kind = NODE_APPLICATION;
        return count_application(p, n) ? n : NULL;
    }
    if (n->kind == NODE_NAME)
        *(p->in_subscript ? &n->name->in_subscript : &n->name->stands_alone) = true;
    return n;
}

/* power = primary ["^" signed_power] */
static node *power(parser *p)
{
    token first = p->token;
    node *base = primary(p);
    return base && parser_accept(p, "^") ? operation_node(p, EXPR_POWER, &first, base, signed_power(p)) : base;
}

/* signed_power = ("-" | "+") signed_power | power. Every cycle of the grammar passes through here. */
static node *signed_power(parser *p)
{
    token first = p->token;
    p->nesting++;
    node *n = !within_limits(p)       ? NULL
              : parser_accept(p, "-") ? operation_node(p, EXPR_NEGATE, &first, signed_power(p), NULL)
              : parser_accept(p, "+") ? signed_power(p)
                                      : power(p);
    p->nesting--;
    return n;
}

static node *chain(parser *p, node *(*operand)(parser *), expr_kind one, expr_kind other)
{
    token first = p->token;
    node *left = operand(p);
    for (;;) {
        const bool is_remainder = other == EXPR_DIVIDE && parser_at(p, "%");
        const expr_kind kind = parser_at(p, expr_spelling(one)) ? one : other;
        if (!left || !parser_accept(p, is_remainder ? "%" : expr_spelling(kind)))
            break;
        left = operation_node(p, kind, &first, left, operand(p));
        if (left)
            left->is_remainder = is_remainder;
    }
    return left;
}

/* term = signed_power {("*" | "/" | "%") signed_power} */
static node *term(parser *p)
{
    return chain(p, signed_power, EXPR_MULTIPLY, EXPR_DIVIDE);
}

/* expression = term {("+" | "-") term} */
node *parser_expression(parser *p)
{
    return chain(p, term, EXPR_ADD, EXPR_SUBTRACT);
}
