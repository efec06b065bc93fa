/* The functions of a C file as plain trees, with their macros expanded. Nothing here refers to libclang. */
#ifndef CFRONT_READ_TREE_H
#define CFRONT_READ_TREE_H

#include "loopnest/nest.h"

enum { C_MAX_BYTES = 4 << 20, C_MAX_RANK = 8, C_MAX_NODES = 200000, C_MAX_HEIGHT = 400 };

#define C_RETURN_TEXT "`return`"
#define C_GOTO_TEXT "`goto`"
#define C_CASE_TEXT "`case`"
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
    bool has_row_pointers;         /* as `double **` has; else it has no gaps */
    int64_t extents[C_MAX_RANK];   /* 0 where the type does not tell */
    const struct c_record *record; /* of one structure, unless it has bit fields or members without names */
} c_type;

typedef struct c_node c_node;

/* A member of a structure. */
typedef struct {
    const char *name;
    int64_t offset; /* in bytes; -1 in a union */
} c_field;

typedef struct c_record {
    int count;
    struct c_member {
        c_field field;
        c_type type;
    } * members;
} c_record;

/* A variable, or a member that is always spelled the same way. */
typedef struct {
    const char *spelling; /* "A", "m->data" */
    const char *name;     /* an identifier: "A", "m_data" */
    int number;           /* its place in its function's symbols */
    c_type type;
    const c_node *extents[C_MAX_RANK]; /* of variable-length axes */
    const c_node *declaration;         /* NULL for a parameter, a global or a member */
    const c_node *owner;               /* of a member: the expression before its name */
    const c_field *field;              /* likewise */
    const c_node *element;             /* of a size such as `cells[1]`: that expression */
    const char *layout_test; /* of a view of its owner's memory: C for whether that is laid out as it was read */
    int declared_at;         /* the byte of the file; -1 in a header */
    bool is_automatic;       /* it lives in the function's frame */
    bool is_thread_local;
    bool has_hint; /* the file suggests this value: an initializer or an argument */
    double hint;
    int element_hint_count; /* of a vector of integers, from its initializer */
    int64_t *element_hints;
} c_symbol;

typedef enum {
    C_OTHER, /* `text` says what it is */
    C_BLOCK,
    C_FOR, /* start, condition, step, body; `while` and `do` too, with an empty block for what they lack */
    C_IF,  /* condition, then, and perhaps else */
    C_CONTINUE,
    C_BREAK,
    C_UNREACHED, /* see simplify/unreached.h; `text` says why it would be refused */
    C_DECLARATIONS,
    C_VARIABLE, /* of `symbol`, with its initializer if it has one */
    C_NUMBER,
    C_NAME,
    C_SUBSCRIPT,
    C_MEMBER, /* `field` of its child, a structure that is no variable */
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
    bool is_postfix;        /* of a loop: it is a `do` */
    bool is_inlined;        /* it stands for a statement with a call, so its parts have no text of their own */
    bool is_at_entry;       /* of a name: it means the value that the variable has when the scop starts */
    bool is_loop;           /* `for`, `while` or `do` */
    bool is_user_defined;   /* of a call: the function is not the C library's */
    bool is_external;       /* of a call: the user declares the function, but this file does not define it */
    bool is_unsigned;       /* it is of an unsigned type, or is converted to one */
    double real;            /* of a number */
    int64_t integer;        /* likewise, if it is whole */
    const char *enumerator; /* its name, if it is one */
    const c_symbol *symbol;
    const c_field *field;
    const struct c_function *callee; /* of a block that does what a call does */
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

typedef struct c_function {
    const char *name;
    const char *source; /* the text of the file that has it */
    const c_node *body;
    int begin; /* of its definition */
    bool has_goto, has_inlined_loops;
    int parameter_count, symbol_count, scop_count;
    c_symbol **symbols; /* the parameters come first */
    c_scop *scops;
    int macro_state_count;
    c_macro_state *macro_states;
    bool has_deep_macros; /* so that those are not all */
    const char *path;     /* NULL, or the other file of the project that has it */
    int borrowed_count;
    const struct c_function **borrowed; /* those of other files that it calls in its loops */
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
    const char *function; /* "*" for all; NULL for all that have a scop, else for the only one with loops */
    int argument_count;
    const char *const *arguments; /* for the preprocessor */
    bool replaces_all;            /* even loops that have too little work to gain by it */
    bool fast_math;               /* the terms of a sum may keep more digits than their type has */
    bool (*ask_compiler)(arena *a, c_predefined *found);
} c_input;

typedef struct {
    int function_count, macro_count, global_count;
    c_function *functions;
    bool fast_math; /* the input's */
    bool is_survey; /* of all functions, where what stops one is only a note */
    int unread_count;
    hbltile_diag *unread;
    const char **macros, **globals; /* the names that the file and its own headers define */
} c_tree;

/* The functions that are asked for. Loads libclang on the first call. */
bool c_tree_read(arena *a, const c_input *input, c_tree *tree, hbltile_diag *diag);

extern const c_type c_int_type, c_long_type;

static inline bool c_is(const c_node *n, c_node_kind kind, const char *text)
{
    return n->kind == kind && __builtin_strcmp(n->text, text) == 0;
}

/* `=`, `+=` and their kin, `++` and `--`. */
bool c_node_assigns(const c_node *n);
bool c_node_compares(const c_node *n);
bool c_node_has_assignment(const c_node *n);
bool c_node_has_loop(const c_node *n);
/* "sqrt" for a call of sqrt or sqrtf. NULL unless it is a function of <math.h>'s that does nothing but give a value. */
const char *c_pure_function(arena *a, const c_node *call);
/* Whether it is made of integer variables and numbers alone. */
bool c_node_has_only_integers(const c_node *n);

/* The variable that a node assigns or initialises as a whole. */
const c_symbol *c_node_assigned(const c_node *n);
/* The variable that a `for` starts by setting. */
const c_symbol *c_node_iterator(const c_node *n);
bool c_node_mentions(const c_node *n, const c_symbol *symbol);
/* Whether anything under the node assigns the variable as a whole, and whether anything declares it. */
bool c_node_sets(const c_node *n, const c_symbol *symbol);
bool c_node_declares(const c_node *n, const c_symbol *symbol);
int c_node_size(const c_node *n);
/* Whether two expressions are spelled alike. */
bool c_node_equal(const c_node *n, const c_node *m);
/* An expression of the type and at the place of `like`. Children that are NULL are left out. */
c_node *c_node_make(arena *a, const c_node *like, c_node_kind kind, const char *text, const c_node *first,
                    const c_node *second, const c_node *third);
/* With a list of children of its own. */
c_node *c_node_copy(arena *a, const c_node *n);
/* A copy of the whole tree, with `by` for each expression that is spelled like `old`. */
c_node *c_node_replaced(arena *a, const c_node *n, const c_node *old, const c_node *by);
c_node *c_node_name(arena *a, const c_node *at, const c_symbol *symbol);
/* An empty one, and one more statement for it. */
c_node *c_node_block(arena *a, const c_node *at);
void c_node_append(arena *a, c_node *block, const c_node *statement);
const c_node *c_node_assignment(arena *a, const c_node *target, const c_node *value);
/* What an assignment of any kind stores, before it is converted to the target's type. */
const c_node *c_node_stored(arena *a, const c_node *assignment);
/* A comparison or a logical operation. `second` may be NULL. */
const c_node *c_node_test(arena *a, const char *text, const c_node *first, const c_node *second);
/* Arithmetic on integers, in `long`. */
const c_node *c_node_long(arena *a, const char *text, const c_node *first, const c_node *second);
const c_node *c_node_long_number(arena *a, const c_node *at, int64_t number);
/* `for (index = 0; condition; index++) body` */
c_node *c_node_counted_loop(arena *a, const c_node *index, const c_node *condition, const c_node *body);
const c_node *c_node_number(arena *a, const c_node *like, int64_t number);
/* The operand whose type an operation on both has, if either is real. */
const c_node *c_node_wider(const c_node *n, const c_node *m);
/* A number with a cast, unless it has the type already. */
const c_node *c_node_converted(arena *a, const c_node *n, const c_type *type);

/* The type of `array[0]`. */
c_type c_type_of_element(const c_type *array);
/* An identifier for "m->data" or "cells[0]". */
const char *c_identifier_of(arena *a, const char *spelling);
/* Whether they are views of two members of the same structures, which cannot overlap. */
static inline bool c_are_sibling_views(const c_symbol *x, const c_symbol *y)
{
    return x->layout_test && y->layout_test && x->owner->symbol == y->owner->symbol;
}

/* `owner.name` or `owner->name`, if the function has it; else NULL. */
c_symbol *c_function_member(const c_function *f, const c_symbol *owner, const char *name);
/* The pattern for a new one. `owner` is a name. */
c_symbol c_member_like(arena *a, const c_node *owner, const c_field *field, const c_type *type);
/* A copy of `like`, as the function's last symbol. */
c_symbol *c_function_add_symbol(arena *a, c_function *f, const c_symbol *like);

#endif
