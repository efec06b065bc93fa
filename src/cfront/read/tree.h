/* The functions of a C file as plain trees, with their macros expanded. Nothing here refers to libclang. */
#ifndef CFRONT_READ_TREE_H
#define CFRONT_READ_TREE_H

#include "loopnest/nest.h"

enum { C_MAX_BYTES = 4 << 20, C_MAX_RANK = 8, C_MAX_NODES = 200000, C_MAX_HEIGHT = 400 };

#define C_RETURN_TEXT "`return`"
#define C_LIST_TEXT "a list of initial values"
#define C_TUNED_MARK "/* Tuned by hbltile."

typedef enum { C_TYPE_OTHER, C_TYPE_INTEGER, C_TYPE_REAL } c_type_kind;

/* A number, or an array of numbers, or a pointer into one. */
typedef struct {
    c_type_kind kind;
    const char *element; /* as C spells it, without qualifiers or typedefs */
    int bytes;
    bool is_unsigned;
    int rank;
    bool is_pointer, is_restrict;
    bool has_row_pointers;       /* as `double **` has; else it has no gaps */
    int64_t extents[C_MAX_RANK]; /* 0 where the type does not tell */
} c_type;

typedef struct c_node c_node;

/* A variable, or a member that is always spelled the same way. */
typedef struct {
    const char *spelling; /* "A", "m->data" */
    const char *name;     /* an identifier: "A", "m_data" */
    int number;           /* its place in its function's symbols */
    c_type type;
    const c_node *extents[C_MAX_RANK]; /* of variable-length axes */
    const c_node *declaration;         /* NULL for a parameter, a global or a member */
    const c_node *owner;               /* of a member: the expression before its name */
    bool is_automatic;                 /* it lives in the function's frame */
    bool has_hint;                     /* the file suggests this value: an initializer or an argument */
    double hint;
} c_symbol;

typedef enum {
    C_OTHER, /* `text` says what it is */
    C_BLOCK,
    C_FOR, /* start, condition, step, body */
    C_IF,  /* condition, then, and perhaps else */
    C_CONTINUE,
    C_DECLARATIONS,
    C_VARIABLE, /* of `symbol`, with its initializer if it has one */
    C_NUMBER,
    C_NAME,
    C_SUBSCRIPT,
    C_CALL,   /* of the function `text`; the children are its arguments */
    C_UNARY,  /* `text` is the operator */
    C_BINARY, /* likewise; assignments too */
    C_CONDITIONAL,
    C_CAST
} c_node_kind;

struct c_node {
    c_node_kind kind;
    const char *text;
    position at;
    int begin, end; /* bytes of the file; in a macro, those of its use */
    c_type type;
    bool is_postfix;
    bool is_loop;           /* `for`, `while` or `do` */
    bool is_user_defined;   /* of a call: the function is not the C library's */
    bool is_unsigned;       /* it is of an unsigned type, or is converted to one */
    double real;            /* of a number */
    int64_t integer;        /* likewise, if it is whole */
    const char *enumerator; /* its name, if it is one */
    const c_symbol *symbol;
    int count;
    const c_node **children;
};

typedef struct {
    int begin, end; /* from the end of `#pragma scop` to the start of `#pragma endscop` */
    position at;
} c_scop;

/* What a name was to the preprocessor, where a function's meaning depends on that. */
typedef struct {
    const char *name;
    bool at_end; /* of the file; else at its start */
    bool is_defined;
    const char *parameters, *body; /* NULL without parentheses; NULL if it cannot be compared */
    bool chooses_code;             /* an `#if` tests it, and it is already so in the function */
    bool is_tested_number;         /* an `#if` takes its value, and the body is all digits */
} c_macro_state;

typedef struct {
    const char *name;
    const c_node *body;
    int begin; /* of its definition */
    bool has_goto;
    int parameter_count, symbol_count, scop_count;
    c_symbol **symbols;    /* the parameters come first */
    const c_symbol *spare; /* an index that the function does not use */
    c_scop *scops;
    int macro_state_count;
    c_macro_state *macro_states;
    bool has_deep_macros; /* so that those are not all */
} c_function;

/* The macros that the user's compiler starts with. */
typedef struct {
    int count;
    const char **definitions;  /* each as it follows `#define` */
    const char *header_folder; /* of the compiler's own headers, such as omp.h */
} c_predefined;

typedef struct {
    const char *path, *source;
    size_t length;
    const char *function; /* NULL for all that have a scop, else for the only one with loops */
    int argument_count;
    const char *const *arguments; /* for the preprocessor */
    bool replaces_all;            /* even loops that have too little work to gain by it */
    bool fast_math;               /* the terms of a sum may keep more digits than their type has */
    bool (*ask_compiler)(arena *a, c_predefined *found);
} c_input;

typedef struct {
    int function_count, macro_count, global_count;
    c_function *functions;
    bool fast_math;                 /* the input's */
    const char **macros, **globals; /* the names that the file and its own headers define */
} c_tree;

/* The functions that are asked for. Loads libclang on the first call. */
bool c_tree_read(arena *a, const c_input *input, c_tree *tree, hbltile_diag *diag);

static inline bool c_is(const c_node *n, c_node_kind kind, const char *text)
{
    return n->kind == kind && __builtin_strcmp(n->text, text) == 0;
}

/* `=`, `+=` and their kin, `++` and `--`. */
bool c_node_assigns(const c_node *n);
bool c_node_compares(const c_node *n);
bool c_node_has_assignment(const c_node *n);
bool c_node_has_loop(const c_node *n);
/* Whether it is made of integer variables and numbers alone. */
bool c_node_has_only_integers(const c_node *n);
/* The variable that a node assigns or initialises as a whole. */
const c_symbol *c_node_assigned(const c_node *n);
/* The variable that a `for` starts by setting. */
const c_symbol *c_node_iterator(const c_node *n);
bool c_node_mentions(const c_node *n, const c_symbol *symbol);
/* Whether two expressions are spelled alike. */
bool c_node_equal(const c_node *n, const c_node *m);
/* An expression of the type and at the place of `like`. Children that are NULL are left out. */
c_node *c_node_make(arena *a, const c_node *like, c_node_kind kind, const char *text, const c_node *first,
                    const c_node *second, const c_node *third);
const c_node *c_node_number(arena *a, const c_node *like, int64_t number);
/* The operand whose type an operation on both has, if either is real. */
const c_node *c_node_wider(const c_node *n, const c_node *m);
/* A number with a cast, unless it has the type already. */
const c_node *c_node_converted(arena *a, const c_node *n, const c_type *type);

#endif
