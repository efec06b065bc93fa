/* The statements and declarations of the language. A function that fails has filled in the diagnostic. */
#include "lang/array_function.h"
#include "lang/lower/where.h"
#include "lang/parser.h"
#include "loopnest/operations.h"

static bool has_imaginary_part(const node *n)
{
    bool found = node_is_complex_constant(n);
    for (int k = 0; !found && k < n->count; k++)
        found = has_imaginary_part(n->children[k]);
    return found;
}

/* The constants of the front end are real, so a complex one is a function without arguments. */
static bool define_complex_const(parser *p, clause *c)
{
    const user_function f = {.name = c->names[0]->name, .body = c->right, .nodes = p->nodes};
    const user_function *kept = ARENA_COPY(p->syntax->arena, &f, 1);
    for (int k = 0; k < c->name_count; k++) {
        symbol *name = c->names[k]->name;
        if (name->function || name->definitions || name->stands_alone || name->is_written)
            return DIAG_FAIL(p->diag, HBLTILE_INVALID, c->names[k]->at,
                             "'%s' is in use already, but a complex const needs a name of its own", name->text);
        name->function = kept;
    }
    c->kind = CLAUSE_FUNCTION;
    c->left = c->names[0];
    c->right = NULL;
    c->name_count = 0;
    return true;
}

bool grammar_define(parser *p, clause *c)
{
    if (c->kind == CLAUSE_CONST && has_imaginary_part(c->right))
        return define_complex_const(p, c);
    for (int k = 0; k < c->name_count; k++) {
        if (symbol_is_complex_const(c->names[k]->name))
            return DIAG_FAIL(p->diag, HBLTILE_INVALID, c->names[k]->at,
                             "'%s' is a complex const, so it cannot be defined again", c->names[k]->name->text);
        c->names[k]->name->definitions++;
    }
    return true;
}

/* After "size" or "const": names "=" expression */
static bool definition(parser *p, clause *c)
{
    if (!parser_names(p, "a name", &c->names, &c->name_count) || !parser_expect(p, "="))
        return false;
    c->right = parser_expression(p);
    for (int k = 0; k < c->name_count; k++) {
        array_function_shadow(p, c->names[k]);
        if (!c->names[k]->name->definitions)
            c->names[k]->name->defined_at = p->syntax->clause_count;
    }
    if (c->right && parser_at(p, ","))
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, p->token.at,
                         "each value needs a statement of its own, as in size i = 2; size j = 3");
    return c->right && grammar_define(p, c);
}

static bool accept_type(parser *p, dtype *type)
{
    for (*type = 0; *type < DTYPE_COUNT; ++*type)
        if (parser_accept(p, dtype_name(*type)))
            return true;
    return false;
}

/* item = expression | "(" expression {"," expression} ")" */
static bool symmetry_item(parser *p, axis_list *list)
{
    const token opening = p->token;
    const bool is_tuple = parser_accept(p, "(");
    const int before = list->count;
    do {
        node *axis = parser_expression(p);
        if (!axis)
            return false;
        *ARENA_PUSH(p->syntax->arena, list->axes, list->count) = axis;
    } while (is_tuple && parser_accept(p, ","));
    if (before && list->count - before != list->width)
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, opening.at,
                         "the items of a group must have as many axes each, as in symmetric((a,i), (b,j))");
    list->width = list->count - before;
    return !is_tuple || parser_expect_closing(p, &opening);
}

/* ("symmetric" | "antisymmetric") "(" item "," item {"," item} ")" */
static bool symmetry_attribute(parser *p, clause *c)
{
    axis_list *list = ARENA_PUSH(p->syntax->arena, c->symmetries, c->symmetry_count);
    list->sign = parser_at(p, "symmetric") ? 1 : -1;
    parser_advance(p);
    const token opening = p->token;
    if (!parser_expect(p, "("))
        return false;
    do
        if (!symmetry_item(p, list))
            return false;
    while (parser_accept(p, ","));
    if (!parser_expect_closing(p, &opening))
        return false;
    return list->count > list->width ||
           DIAG_FAIL(p->diag, HBLTILE_INVALID, opening.at,
                     "a group needs two or more items, as in symmetric(i,j) or symmetric((a,i), (b,j))");
}

/* After "array": NAME brackets [TYPE] ["pad" expression] {symmetry_attribute}; the attributes in any order */
static bool declaration(parser *p, clause *c)
{
    c->left = parser_name(p, "the array's name");
    if (!c->left || !parser_brackets(p, c->left, false))
        return false;
    while (!parser_at_statement_end(p)) {
        if (parser_at(p, "symmetric") || parser_at(p, "antisymmetric")) {
            if (!symmetry_attribute(p, c))
                return false;
        } else if (!c->typed && accept_type(p, &c->type)) {
            c->typed = true;
        } else if (!c->sparse && parser_accept(p, "sparse")) {
            c->sparse = true;
            if (parser_accept(p, "(") && (!(c->entries = parser_expression(p)) || !parser_expect(p, ")")))
                return false;
        } else if (!c->right && parser_accept(p, "pad")) {
            c->right = parser_expression(p);
            if (!c->right)
                return false;
        } else {
            parser_expected(p, "one storage type (f64, f32, f16, bf16, i64, i32, i16, i8, bool), one 'pad', 'sparse', "
                               "a symmetry, or the "
                               "end of the statement");
            return false;
        }
    }
    return true;
}

/* operands = NAME brackets {"," NAME brackets} */
static bool operands(parser *p, const char *what, node ***list, int *count)
{
    do {
        node *n = parser_name(p, what);
        if (!n || !parser_brackets(p, n, true))
            return false;
        *ARENA_PUSH(p->syntax->arena, *list, *count) = n;
    } while (parser_accept(p, ","));
    return true;
}

static bool any_has_subscripts(node *const *operands, int count)
{
    for (int k = 0; k < count; k++)
        if (operands[k]->kind == NODE_ELEMENT)
            return true;
    return false;
}

/* function_call = FUNCTION "(" operands ")" */
static bool function_call(parser *p, clause *c)
{
    const statement_function *f = c->function = parser_at_function(p);
    position function = p->token.at;
    c->kind = f->clause;
    parser_advance(p);
    token opening = p->token;
    parser_advance(p);
    if (!operands(p, "an array's name", &c->names, &c->name_count) || !parser_expect_closing(p, &opening))
        return false;
    c->subscripted = any_has_subscripts(c->results, c->result_count) || any_has_subscripts(c->names, c->name_count);
    bool whole = f->clause == CLAUSE_DERIVATIVE || f->kind == CALL_INVERSE;
    if ((whole && c->subscripted) || c->accumulates || c->result_count != f->results ||
        c->name_count < f->least_arguments || c->name_count > f->most_arguments ||
        (p->token.kind == TOKEN_SIGN && !parser_at_statement_end(p)))
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, function, "%s is a statement of its own%s: %s", f->name,
                         whole ? " on whole arrays, without subscripts" : "", f->form);
    return true;
}

/* "=" | "+=" | "-=" | "*=" | "max=" | "min=" */
static bool assignment_sign(parser *p, clause *c)
{
    c->reduce = parser_accept(p, "max") ? REDUCE_MAX : parser_accept(p, "min") ? REDUCE_MIN : REDUCE_SUM;
    if (c->reduce == REDUCE_SUM && parser_accept(p, "*=")) {
        c->reduce = REDUCE_PRODUCT;
        return c->accumulates = true;
    }
    c->subtracts = parser_at(p, "-=");
    c->accumulates = !parser_at(p, "=") || c->reduce != REDUCE_SUM;
    if (parser_accept(p, "=") || (c->reduce == REDUCE_SUM && (parser_accept(p, "+=") || parser_accept(p, "-="))))
        return true;
    parser_expected(p, c->reduce == REDUCE_SUM ? "'=', '+=', '-=', '*=', 'max=' or 'min='" : "'='");
    return false;
}

/* After the first of several results: {"," NAME brackets} "=" function_call */
static bool several_results(parser *p, clause *c)
{
    position comma = p->token.at;
    parser_advance(p);
    if (p->token.kind == TOKEN_NAME && !operands(p, "an array's name", &c->results, &c->result_count))
        return false;
    if (parser_accept(p, "=") && parser_at_function(p))
        return function_call(p, c);
    return DIAG_FAIL(p->diag, HBLTILE_INVALID, comma,
                     "a statement writes one array unless it is an eigh, svd or qr, and an einsum string needs '->', "
                     "as in 'ik,kj->ij'");
}

static bool at_comparison_sign(const parser *p)
{
    static const char *const signs[] = {"<", "<=", "==", "!=", ">=", ">", NULL};
    return parser_at_any(p, signs);
}

/* "stored" "(" expression ")" */
static node *stored_element(parser *p)
{
    parser_advance(p);
    parser_advance(p);
    node *n = parser_expression(p);
    return n && parser_expect(p, ")") ? n : NULL;
}

/* condition = comparison | stored_element */
static bool where_clause_condition(parser *p, clause *c)
{
    const bool stored = parser_at(p, "stored") && parser_ahead_is(p, 1, "(");
    if (c->condition_count == WHERE_MAX_CONDITIONS)
        return DIAG_FAIL(p->diag, HBLTILE_UNSUPPORTED, p->token.at,
                         "the statement has more conditions than the limit of %d", WHERE_MAX_CONDITIONS);
    node *n = stored ? stored_element(p) : parser_comparison(p);
    if (!n)
        return false;
    if (stored && n->kind != NODE_ELEMENT)
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, n->at, "stored needs an element of an array, as in stored(X[i,j])");
    if (!stored && (n->kind != NODE_OPERATION || !expr_has(n->operation, OP_COMPARISON)))
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, n->at, "where needs a comparison, such as j <= i or j == i");
    *ARENA_PUSH(p->syntax->arena, c->conditions, c->condition_count) = n;
    if (at_comparison_sign(p) || parser_at(p, ",") || parser_at(p, "or"))
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, p->token.at,
                         "conditions are joined by 'and' alone, as in where i - 2 <= j and j <= i");
    return true;
}

/* ["where" condition {"and" condition}]. As after an operator, the statement goes on after either word. */
static bool where_clause(parser *p, clause *c)
{
    for (const char *word = "where"; parser_at(p, word); word = "and") {
        p->lexer.continues = true;
        parser_advance(p);
        if (!where_clause_condition(p, c))
            return false;
    }
    return true;
}

/* assignment = NAME brackets assignment_sign (function_call | expression where_clause) */
static bool assignment(parser *p, clause *c)
{
    c->kind = CLAUSE_ASSIGNMENT;
    if (parser_at(p, "+") || parser_at(p, "-") || parser_at(p, "*") || parser_at(p, "/"))
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, p->token.at,
                         "a statement cannot start with '%s'; to continue one, put the operator at the end of its line",
                         p->token.sign);
    c->left = parser_name(p, "a statement");
    if (!c->left || !parser_brackets(p, c->left, true))
        return false;
    *ARENA_PUSH(p->syntax->arena, c->results, c->result_count) = c->left;
    if (parser_at(p, ","))
        return several_results(p, c);
    if (!assignment_sign(p, c))
        return false;
    if (parser_at_function(p))
        return function_call(p, c);
    c->right = parser_expression(p);
    return c->right && where_clause(p, c);
}

/* A word is a keyword only if the statement cannot assign to an array of that name. */
static bool may_be_keyword(const parser *p)
{
    token second = parser_look_ahead(p, 1);
    if (token_is(&second, "max") || token_is(&second, "min"))
        return parser_at(p, "size") || parser_at(p, "const") || !parser_ahead_is(p, 2, "=");
    return second.kind == TOKEN_NAME || second.kind == TOKEN_NUMBER || token_is(&second, "(") || token_is(&second, "{");
}

static bool opening_brace(parser *p, const char *what)
{
    parser before = *p;
    while (p->token.kind == TOKEN_SEPARATOR && *p->token.begin != ';')
        parser_advance(p);
    if (parser_accept(p, "{"))
        return true;
    parser_expected(&before, what);
    return false;
}

/* After "repeat": expression ["until" comparison] "{" */
static bool repeat_head(parser *p, clause *c)
{
    if (parser_at(p, "{") || (parser_at(p, "until") && !parser_ahead_is(p, 1, "{")))
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, p->token.at,
                         "repeat needs its most passes first, as in repeat 100 until error < 1e-9 { ... }");
    c->left = parser_expression(p);
    if (!c->left || !parser_accept(p, "until"))
        return c->left && opening_brace(p, "'until' or '{'");
    c->right = parser_comparison(p);
    if (c->right && (c->right->kind != NODE_OPERATION || !expr_has(c->right->operation, OP_COMPARISON)))
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, c->right->at, "until needs a comparison, such as error < 1e-9");
    return c->right && opening_brace(p, "'{'");
}

/* After "for": NAME "{" */
static bool for_head(parser *p, clause *c)
{
    c->left = parser_name(p, "an index");
    if (c->left)
        c->left->name->in_subscript = true;
    return c->left && opening_brace(p, "'{' (a for runs over the whole of one index, whose extent is its size)");
}

/* After "fixpoint": names "tol" expression ["relative"] ["rounds" expression] "{" */
static bool fixpoint_head(parser *p, clause *c)
{
    if (!parser_names(p, "the array that converges, as in fixpoint z tol 1e-9 { ... }", &c->names, &c->name_count))
        return false;
    if (!parser_accept(p, "tol")) {
        parser_expected(p, "'tol' after the names of whole arrays, as in fixpoint z tol 1e-9 { ... }");
        return false;
    }
    c->right = parser_expression(p);
    c->relative = c->right && parser_accept(p, "relative");
    if (!c->right || !parser_accept(p, "rounds"))
        return c->right && opening_brace(p, c->relative ? "'rounds' or '{'" : "'relative', 'rounds' or '{'");
    c->left = parser_expression(p);
    return c->left && opening_brace(p, "'{'");
}

/* After "reverse": NAME ["for" NAME] ["restore" names] "{" */
static bool reverse_head(parser *p, clause *c)
{
    node *label = parser_name(p, "the label of a block, as in reverse steps { ... }");
    if (!label)
        return false;
    *ARENA_PUSH(p->syntax->arena, c->names, c->name_count) = label;
    if (parser_accept(p, "for")) {
        c->left = parser_name(p, "an index");
        if (!c->left)
            return false;
        c->left->name->in_subscript = true;
    }
    if (!parser_accept(p, "restore"))
        return opening_brace(p, c->left ? "'restore' or '{'" : "'for', 'restore' or '{'");
    return parser_names(p, "an array's name", &c->results, &c->result_count) && opening_brace(p, "'{'");
}

/* After "orthonormal": NAME [brackets "over" names] */
static bool orthonormal_claim(parser *p, clause *c)
{
    c->left = parser_name(p, "an array's name");
    if (!c->left || !parser_brackets(p, c->left, false))
        return false;
    return c->left->kind == NODE_NAME ||
           (parser_expect(p, "over") && parser_names(p, "an index", &c->names, &c->name_count));
}

static bool check_parameters(const parser *p, const user_function *f)
{
    if (f->parameter_count > SYNTAX_MAX_PARAMETERS)
        return DIAG_FAIL(p->diag, HBLTILE_UNSUPPORTED, f->parameters[SYNTAX_MAX_PARAMETERS]->at,
                         "%s has more arguments than the limit of %d", f->name->text, SYNTAX_MAX_PARAMETERS);
    for (int k = 0; k < f->parameter_count; k++) {
        const node *own = f->parameters[k];
        if (own->name == syntax_find(p->syntax, "inf"))
            return DIAG_FAIL(p->diag, HBLTILE_INVALID, own->at, "inf is a number, so it cannot name an argument");
        for (int earlier = 0; earlier < k; earlier++)
            if (f->parameters[earlier]->name == own->name)
                return DIAG_FAIL(p->diag, HBLTILE_INVALID, own->at, "%s has two arguments named '%s'", f->name->text,
                                 own->name->text);
    }
    return true;
}

/* After "function": NAME "(" names ")" "=" expression */
static bool function_definition(parser *p, clause *c)
{
    bool is_built_in = parser_at_built_in(p);
    c->left = parser_name(p, "the function's name");
    if (!c->left)
        return false;
    symbol *name = c->left->name;
    if (is_built_in || name->function || name->array_function)
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, c->left->at, "there is already a function named '%s'", name->text);
    user_function *f = ARENA_NEW(p->syntax->arena, user_function, 1);
    f->name = name;
    token opening = p->token;
    if (!parser_expect(p, "(") || !parser_names(p, "an argument's name", &f->parameters, &f->parameter_count) ||
        !parser_expect_closing(p, &opening) || !check_parameters(p, f) || !parser_expect(p, "="))
        return false;
    p->defining = f;
    p->nodes = 0;
    f->body = parser_expression(p);
    f->nodes = p->nodes;
    p->defining = NULL;
    name->function = f;
    return f->body;
}

static bool array_names(parser *p, clause *c)
{
    return parser_names(p, "an array's name", &c->names, &c->name_count);
}

static const struct keyword {
    const char *word;
    clause_kind kind;
    bool (*rest)(parser *p, clause *c);
} keywords[] = {{"size", CLAUSE_SIZE, definition},
                {"const", CLAUSE_CONST, definition},
                {"array", CLAUSE_ARRAY, declaration},
                {"output", CLAUSE_OUTPUT, array_names},
                {"detach", CLAUSE_DETACH, array_names},
                {"through", CLAUSE_THROUGH, array_names},
                {"orthonormal", CLAUSE_ORTHONORMAL, orthonormal_claim},
                {"repeat", CLAUSE_REPEAT, repeat_head},
                {"for", CLAUSE_FOR, for_head},
                {"function", CLAUSE_FUNCTION, function_definition},
                {"fixpoint", CLAUSE_FIXPOINT, fixpoint_head},
                {"reverse", CLAUSE_REVERSE, reverse_head}};

/* clause = KEYWORD rest | [NAME ":"] assignment */
static bool read_clause(parser *p, clause *c)
{
    p->nodes = 0;
    c->at = p->token.at;
    if (p->token.kind == TOKEN_NAME && parser_ahead_is(p, 1, ":")) {
        c->label = syntax_symbol(p->syntax, p->token.begin, (size_t)(p->token.end - p->token.begin));
        parser_advance(p);
        parser_advance(p);
        c->at = p->token.at;
    }
    if (!may_be_keyword(p))
        return assignment(p, c);
    for (const struct keyword *k = keywords; k < keywords + sizeof keywords / sizeof *keywords; k++) {
        if (!parser_accept(p, k->word))
            continue;
        if (c->label && k->kind != CLAUSE_REPEAT && k->kind != CLAUSE_FOR)
            return DIAG_FAIL(p->diag, HBLTILE_INVALID, c->at,
                             "the label '%s' must stand before an assignment, a repeat or a for", c->label->text);
        c->kind = k->kind;
        return k->rest(p, c);
    }
    return assignment(p, c);
}

/* After a block's head, which is the last clause: clauses "}" */
static bool block_body(parser *p, int depth)
{
    syntax *s = p->syntax;
    int head = s->clause_count - 1;
    if (depth > PROGRAM_MAX_DEPTH)
        return DIAG_FAIL(p->diag, HBLTILE_UNSUPPORTED, s->clauses[head].at,
                         "blocks are nested deeper than the limit of %d", PROGRAM_MAX_DEPTH);
    if (!grammar_read_clauses(p, depth))
        return false;
    s->clauses[head].inner_count = s->clause_count - head - 1;
    return parser_accept(p, "}") ||
           DIAG_FAIL(p->diag, HBLTILE_INVALID, s->clauses[head].at, "this block has no closing '}'");
}

clause *grammar_add_clause(parser *p)
{
    if (p->syntax->clause_count < SYNTAX_MAX_STATEMENTS)
        return ARENA_PUSH(p->syntax->arena, p->syntax->clauses, p->syntax->clause_count);
    diag_set(p->diag, HBLTILE_UNSUPPORTED, p->token.at, "the program has more statements than the limit of %d",
             SYNTAX_MAX_STATEMENTS);
    return NULL;
}

bool grammar_read_clauses(parser *p, int depth)
{
    while (p->token.kind != TOKEN_END && !parser_at(p, "}")) {
        if (p->token.kind == TOKEN_SEPARATOR) {
            parser_advance(p);
            continue;
        }
        if (array_function_comes(p)) {
            if (!array_function_read(p, depth))
                return false;
            continue;
        }
        clause *c = grammar_add_clause(p);
        if (!c || !read_clause(p, c))
            return false;
        for (int k = 0; k < c->result_count; k++)
            c->results[k]->name->is_written = true;
        if (c->kind == CLAUSE_REPEAT || c->kind == CLAUSE_FOR || c->kind == CLAUSE_FIXPOINT ||
            c->kind == CLAUSE_REVERSE) {
            if (!block_body(p, depth + 1))
                return false;
        } else if (!parser_at_statement_end(p)) {
            parser_expected(p, "an operator or the end of the statement");
            return false;
        }
    }
    return true;
}

bool grammar_read(syntax *s, lexer source)
{
    parser p = {.syntax = s, .diag = source.diag, .lexer = source};
    parser_advance(&p);
    return grammar_read_clauses(&p, 0) &&
           (p.token.kind == TOKEN_END || DIAG_FAIL(p.diag, HBLTILE_INVALID, p.token.at, "this '}' closes no block"));
}
