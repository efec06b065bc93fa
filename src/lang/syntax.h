/* A program as it is written, before sizes and shapes give it a meaning. */
#ifndef LANG_SYNTAX_H
#define LANG_SYNTAX_H

#include "lang/lexer.h"
#include "loopnest/program.h"
#include "loopnest/table.h"

enum {
    SYNTAX_MAX_BYTES = 4 << 20,
    SYNTAX_MAX_STATEMENTS = 65536,
    SYNTAX_MAX_NODES = 4096,            /* names, numbers and operations in one statement */
    SYNTAX_MAX_APPLIED_NODES = 1 << 21, /* that all uses of functions add to a program */
    SYNTAX_MAX_NESTING = 200,
    SYNTAX_MAX_PARAMETERS = 64
};

/* One for each distinct name, whichever name spaces it is used in. */
typedef struct {
    const char *text;
    int id;
    int definitions;                       /* by `size` and `const` */
    bool in_subscript, stands_alone;       /* it occurs where an index can, or where only a number or a scalar can */
    bool is_written;                       /* by some statement */
    const struct node *first_element;      /* the first NODE_ELEMENT of this name */
    uint32_t mixed_axes;                   /* the axes whose subscripts are not all one lone name */
    const struct user_function *function;  /* from the end of its definition on */
    struct array_function *array_function; /* likewise */
    int defined_at;                        /* the number of clauses up to its first `size` or `const`; or 0 */
    /* Of a name that belongs to one use of a function over arrays: the name in the body, and the use's first clause. */
    const char *own_name;
    int first_clause;
} symbol;

typedef enum {
    NODE_NUMBER,
    NODE_NAME,
    NODE_ELEMENT,     /* name[children] */
    NODE_OPERATION,   /* on the children */
    NODE_LEN,         /* of the one child, a name */
    NODE_VALUE,       /* of the one child, a subscript */
    NODE_REDUCTION,   /* of the last child, over the names before it */
    NODE_APPLICATION, /* of name's function to the children */
    NODE_PARAMETER    /* in a function's body */
} node_kind;

typedef struct node {
    node_kind kind;
    expr_kind operation;
    position at;
    const char *begin, *end; /* its text, without parentheses around it */
    bool parenthesised;
    number number;
    symbol *name;
    int count;
    struct node **children;
    int parameter;     /* its place */
    reduction reduce;  /* of a NODE_REDUCTION */
    bool is_remainder; /* of an EXPR_DIVIDE that is written as % */
    bool finds_place;  /* it gives where the extreme is, and not its value */
} node;

typedef struct user_function {
    const symbol *name;
    int parameter_count;
    node **parameters, *body;
    int nodes; /* of the body, with those of the functions that it uses */
} user_function;

static inline bool symbol_is_complex_const(const symbol *name)
{
    return name->function && !name->function->parameter_count;
}

/* Whether it is a literal such as 2j, or names a complex const. */
static inline bool node_is_complex_constant(const node *n)
{
    return n->kind == NODE_OPERATION ? n->operation == EXPR_IMAGINARY
                                     : n->kind == NODE_APPLICATION && symbol_is_complex_const(n->name);
}

typedef enum {
    CLAUSE_SIZE,        /* size names = right */
    CLAUSE_CONST,       /* const names = right */
    CLAUSE_FUNCTION,    /* function left(names) = right */
    CLAUSE_ARRAY,       /* array left type pad right */
    CLAUSE_OUTPUT,      /* output names */
    CLAUSE_ASSIGNMENT,  /* label: left = right */
    CLAUSE_DERIVATIVE,  /* label: left = function(names) */
    CLAUSE_CALL,        /* label: results = function(names) */
    CLAUSE_DETACH,      /* detach names */
    CLAUSE_THROUGH,     /* through names */
    CLAUSE_ORTHONORMAL, /* orthonormal left over names */
    CLAUSE_REPEAT,      /* repeat left until right */
    CLAUSE_FIXPOINT,    /* fixpoint names tol right relative rounds left */
    CLAUSE_REVERSE,     /* reverse names for left restore results */
    CLAUSE_FOR          /* for left */
} clause_kind;

/* A function that is a statement of its own. */
typedef struct {
    const char *name;
    clause_kind clause;
    int kind; /* a derivative_kind or a call_kind */
    int results, least_arguments, most_arguments;
    bool is_complex; /* as a call's */
    const char *form;
} statement_function;

/* What a `symmetric` or `antisymmetric` lists: items of `width` axes each. */
typedef struct {
    int sign, width, count;
    node **axes;
} axis_list;

/* A statement or a declaration. */
typedef struct {
    clause_kind kind;
    position at;
    const symbol *label;
    int name_count;
    node **names;
    node *left, *right;
    int condition_count;
    node **conditions; /* after `where`: comparisons, and the elements in `stored(...)` */
    int result_count;
    node **results; /* all that it writes, `left` first */
    const statement_function *function;
    bool subscripted; /* some operand of the function is */
    int inner_count;  /* of a block: the clauses after this one that are in it */
    int symmetry_count;
    axis_list *symmetries;
    node *entries; /* NULL, or the count after `sparse` */
    bool typed, sparse;
    dtype type;
    reduction reduce;
    bool accumulates, subtracts, relative;
    bool copies_whole; /* an assignment of one bare name to another, which are whole arrays */
} clause;

/* Start from (syntax){.arena = a, .symbols_by_text.arena = a}. */
typedef struct {
    arena *arena;
    table symbols_by_text;
    int symbol_count;
    symbol **symbols;
    int clause_count;
    clause *clauses;
} syntax;

symbol *syntax_symbol(syntax *s, const char *text, size_t length);
/* NULL if the program has no such name. */
symbol *syntax_find(const syntax *s, const char *text);
node *syntax_node(syntax *s, node_kind kind, const token *first);
void syntax_add_child(syntax *s, node *parent, node *child);
/* Records a finished NODE_ELEMENT in its symbol. */
void syntax_note_element(const node *element);
/* Source text for a message: on one line, without comments, and shortened if it is long. */
const char *syntax_quote(arena *a, const char *begin, const char *end);

/* The two notations; the source outlives the syntax. */
bool grammar_read(syntax *s, lexer source);
bool einsum_recognise(lexer source);
bool einsum_read(syntax *s, lexer source);
/* The same statement in the language. NULL on failure. */
const char *einsum_as_statement(arena *a, lexer source);

#endif
