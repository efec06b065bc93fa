#include "lang/array_function.h"

#include <string.h>

enum { MAX_NESTED_USES = 64 };

typedef struct {
    int count;
    node **items;
} node_list;

typedef struct array_function {
    const symbol *name;
    node_list results, parameters;
    parser body;      /* just after its "{" */
    int seen_clauses; /* before its definition */
    int uses;
    bool is_in_use;
} array_function;

typedef struct function_use {
    const array_function *function;
    const char *suffix; /* of its own names */
    int first_clause, depth;
    table meanings; /* by the symbol in the body */
} function_use;

static symbol *symbol_at(const parser *p)
{
    return syntax_symbol(p->syntax, p->token.begin, (size_t)(p->token.end - p->token.begin));
}

static symbol *new_own_symbol(syntax *s, const function_use *use, const symbol *written)
{
    const char *text = arena_format(s->arena, "%.100s_%s", written->text, use->suffix);
    for (int number = 2; syntax_find(s, text); number++)
        text = arena_format(s->arena, "%.100s_%s_%d", written->text, use->suffix, number);
    symbol *own = syntax_symbol(s, text, strlen(text));
    own->own_name = written->text;
    own->first_clause = use->first_clause;
    return own;
}

static symbol *meaning_in(syntax *s, function_use *use, symbol *written)
{
    void **meaning = table_slot(&use->meanings, &written, sizeof written);
    if (!*meaning)
        *meaning = new_own_symbol(s, use, written);
    return *meaning;
}

bool array_function_rename(const parser *p, node *name)
{
    if (!p->use)
        return !name->name->own_name ||
               DIAG_FAIL(p->diag, HBLTILE_INVALID, name->at,
                         "'%s' is the name that a function's '%s' has been given; choose another", name->name->text,
                         name->name->own_name);

    symbol *written = name->name;
    const bool is_seen = written->defined_at && written->defined_at <= p->use->function->seen_clauses;
    const symbol *meaning = table_find(&p->use->meanings, &written, sizeof written);
    const bool is_own_array =
        meaning && meaning->own_name && meaning->first_clause == p->use->first_clause && meaning->first_element;
    if (!is_seen || parser_at(p, "[") || (meaning && !(is_own_array && p->in_subscript)))
        name->name = meaning_in(p->syntax, p->use, written);
    return true;
}

void array_function_shadow(const parser *p, node *name)
{
    if (p->use && !name->name->own_name)
        name->name = meaning_in(p->syntax, p->use, name->name);
}

/* After names "=": the function that comes next, or NULL. */
static array_function *function_after_results(parser ahead)
{
    ahead.lexer.diag = NULL;
    do {
        if (ahead.token.kind != TOKEN_NAME)
            return NULL;
        parser_advance(&ahead);
    } while (parser_accept(&ahead, ","));
    const bool calls = parser_accept(&ahead, "=") && ahead.token.kind == TOKEN_NAME && parser_ahead_is(&ahead, 1, "(");
    return calls ? symbol_at(&ahead)->array_function : NULL;
}

static bool definition_comes(const parser *p)
{
    const token second = parser_look_ahead(p, 1);
    return parser_at(p, "function") && second.kind == TOKEN_NAME && !token_is(&second, "max") &&
           !token_is(&second, "min") && (parser_ahead_is(p, 2, "=") || parser_ahead_is(p, 2, ","));
}

bool array_function_comes(const parser *p)
{
    return definition_comes(p) || function_after_results(*p);
}

static bool check_names(const parser *p, const array_function *f)
{
    const int count = f->results.count + f->parameters.count;
    if (count > SYNTAX_MAX_PARAMETERS)
        return DIAG_FAIL(p->diag, HBLTILE_UNSUPPORTED, f->results.items[0]->at,
                         "%s has more arguments and results than the limit of %d", f->name->text,
                         SYNTAX_MAX_PARAMETERS);
    const node *names[SYNTAX_MAX_PARAMETERS];
    for (int k = 0; k < count; k++) {
        names[k] = k < f->results.count ? f->results.items[k] : f->parameters.items[k - f->results.count];
        for (int earlier = 0; earlier < k; earlier++)
            if (names[earlier]->name == names[k]->name)
                return DIAG_FAIL(p->diag, HBLTILE_INVALID, names[k]->at, "%s has two arguments or results named '%s'",
                                 f->name->text, names[k]->name->text);
    }
    return true;
}

static bool skip_body(parser *p, position opening)
{
    for (int open = 1; open; parser_advance(p)) {
        if (p->token.kind == TOKEN_ERROR)
            return false;
        if (p->token.kind == TOKEN_END)
            return DIAG_FAIL(p->diag, HBLTILE_INVALID, opening, "this function has no closing '}'");
        open += parser_at(p, "{") - parser_at(p, "}");
    }
    return true;
}

/* "function" names "=" NAME "(" names ")" "{" clauses "}" */
static bool read_definition(parser *p)
{
    const position at = p->token.at;
    if (p->use)
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, at, "a function cannot be defined inside another");
    array_function *f = ARENA_NEW(p->syntax->arena, array_function, 1);
    parser_advance(p);
    if (!parser_names(p, "a result's name", &f->results.items, &f->results.count) || !parser_expect(p, "="))
        return false;

    const bool is_built_in = parser_at_built_in(p);
    const node *name = parser_name(p, "the function's name");
    if (!name)
        return false;
    if (is_built_in || name->name->function || name->name->array_function)
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, name->at, "there is already a function named '%s'",
                         name->name->text);
    f->name = name->name;

    const token opening = p->token;
    if (!parser_expect(p, "(") || !parser_names(p, "an argument's name", &f->parameters.items, &f->parameters.count) ||
        !parser_expect_closing(p, &opening) || !check_names(p, f))
        return false;
    while (p->token.kind == TOKEN_SEPARATOR && *p->token.begin != ';')
        parser_advance(p);
    if (!parser_expect(p, "{"))
        return false;
    f->body = *p;
    f->seen_clauses = p->syntax->clause_count;
    name->name->array_function = f;
    return skip_body(p, at);
}

/* A name is passed as it is. Anything else is a constant, and gets a `const`. */
static bool pass_argument(parser *p, function_use *use, const node *parameter)
{
    const bool is_name = p->token.kind == TOKEN_NAME && !parser_at(p, "inf") &&
                         (parser_ahead_is(p, 1, ",") || parser_ahead_is(p, 1, ")"));
    node *argument = is_name ? parser_name(p, "an argument") : parser_expression(p);
    if (argument && is_name)
        *table_slot(&use->meanings, &parameter->name, sizeof parameter->name) = argument->name;
    if (!argument || is_name)
        return argument;

    clause *c = grammar_add_clause(p);
    if (!c)
        return false;
    node *own = ARENA_COPY(p->syntax->arena, parameter, 1);
    own->name = meaning_in(p->syntax, use, parameter->name);
    *c = (clause){.kind = CLAUSE_CONST, .at = argument->at, .right = argument};
    *ARENA_PUSH(p->syntax->arena, c->names, c->name_count) = own;
    return grammar_define(p, c);
}

static bool refuse_counts(const parser *p, const array_function *f, position at)
{
    return DIAG_FAIL(p->diag, HBLTILE_INVALID, at, "%s takes %d argument%s and gives %d result%s", f->name->text,
                     f->parameters.count, f->parameters.count == 1 ? "" : "s", f->results.count,
                     f->results.count == 1 ? "" : "s");
}

static bool read_body(parser *p, array_function *f, function_use *use, int depth)
{
    parser body = f->body;
    body.use = use;
    body.applied_nodes = p->applied_nodes;
    const int first = p->syntax->clause_count;
    f->is_in_use = true;
    if (!grammar_read_clauses(&body, depth))
        return false;
    f->is_in_use = false;
    p->applied_nodes = body.applied_nodes;

    for (const clause *c = p->syntax->clauses + first; c < p->syntax->clauses + p->syntax->clause_count; c++)
        for (int k = 0; k < c->result_count; k++)
            if (!c->results[k]->name->own_name || c->results[k]->name->first_clause < use->first_clause)
                return DIAG_FAIL(p->diag, HBLTILE_INVALID, c->results[k]->at,
                                 "%s cannot write '%s', which is not its own; copy it first", f->name->text,
                                 c->results[k]->name->text);
    return true;
}

/* Results are copied last, so that a target may be an argument too. */
static bool copy_result(parser *p, function_use *use, const node *result, node *target)
{
    node *own = ARENA_COPY(p->syntax->arena, result, 1);
    own->name = meaning_in(p->syntax, use, result->name);
    if (!own->name->is_written)
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, result->at, "%s never writes its result '%s'",
                         use->function->name->text, result->name->text);
    clause *c = grammar_add_clause(p);
    if (!c)
        return false;
    *c = (clause){.kind = CLAUSE_ASSIGNMENT, .at = target->at, .left = target, .right = own, .copies_whole = true};
    *ARENA_PUSH(p->syntax->arena, c->results, c->result_count) = target;
    target->name->is_written = true;
    return true;
}

/* names "=" NAME "(" arguments ")" */
static bool read_use(parser *p, array_function *f, int depth)
{
    node_list targets = {0};
    if (!parser_names(p, "an array's name", &targets.items, &targets.count) || !parser_expect(p, "="))
        return false;
    const position at = p->token.at;
    arena *a = p->syntax->arena;
    function_use use = {f,
                        arena_format(a, "%.100s%d", f->name->text, ++f->uses),
                        p->syntax->clause_count,
                        p->use ? p->use->depth + 1 : 0,
                        {.arena = a}};
    if (f->is_in_use)
        return DIAG_FAIL(p->diag, HBLTILE_INVALID, at,
                         "%s cannot use itself: there is no recursion, but a repeat block can iterate", f->name->text);
    if (use.depth == MAX_NESTED_USES)
        return DIAG_FAIL(p->diag, HBLTILE_UNSUPPORTED, at, "functions are nested deeper than the limit of %d",
                         MAX_NESTED_USES);

    parser_advance(p);
    parser_advance(p);
    for (int k = 0; k < f->parameters.count; k++) {
        if (!pass_argument(p, &use, f->parameters.items[k]))
            return false;
        if (!parser_accept(p, k + 1 < f->parameters.count ? "," : ")"))
            return refuse_counts(p, f, at);
    }
    if (targets.count != f->results.count)
        return refuse_counts(p, f, at);
    if (!parser_at_statement_end(p)) {
        parser_expected(p, "the end of the statement, since a function over arrays is a statement of its own");
        return false;
    }

    bool read = read_body(p, f, &use, depth);
    for (int k = 0; read && k < targets.count; k++)
        read = copy_result(p, &use, f->results.items[k], targets.items[k]);
    return read;
}

bool array_function_read(parser *p, int depth)
{
    p->nodes = 0;
    return definition_comes(p) ? read_definition(p) : read_use(p, function_after_results(*p), depth);
}
