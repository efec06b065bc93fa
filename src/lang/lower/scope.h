/* What the names mean at one point of a program, while its syntax is turned into nests. */
#ifndef LANG_LOWER_SCOPE_H
#define LANG_LOWER_SCOPE_H

#include "lang/parse.h"
#include "lang/syntax.h"

enum { SCOPE_MAX_ARRAYS = 65536 };

typedef enum { DEFINED_NOT, DEFINED_SIZE, DEFINED_CONST } definition_kind;

/* A name among the indices and constants. */
typedef struct {
    definition_kind kind;
    number number;
    const size_binding *override;
    const value *fixed; /* inside a `for` over it, that block's index */
    int64_t passes;     /* of that block */
    /* The rest holds for one statement only. */
    const clause *statement;
    int loop;                /* in the statement's draft, or -1 */
    const affine *split;     /* NULL, or the index in terms of the loops that it has been split into */
    const array *sized_from; /* the array whose axis gave `extent`, if the index has no size */
    int sized_axis;
    int64_t extent; /* or -1 */
} index_meaning;

typedef enum { SHAPE_DECLARED, SHAPE_GIVEN, SHAPE_INFERRED } shape_origin;

/* An array that a block which is still being read writes. */
typedef struct carrier {
    const symbol *name;
    const repetition *block;
    carried_value values;  /* `inside` is NULL until the array is first used */
    struct carrier *outer; /* the same for the enclosing block */
} carrier;

/* What can be told of an array's numbers from the whole text. */
typedef struct {
    bool has_fractions, has_reals; /* it may hold them; it is computed from them */
    bool has_integers;             /* it is computed from an array of integers, or is the place of an extreme */
    bool has_inputs;               /* likewise, or from a whole number that the caller gives */
} number_facts;

/* A name among the arrays. */
typedef struct {
    array *array; /* NULL until it has a shape */
    shape_origin origin;
    position shaped_at;
    bool may_leave; /* it is declared with `pad` */
    const shape_binding *given;
    const value *current; /* NULL until it is used */
    bool is_input, is_output, assigned, overwritten;
    bool unread; /* a statement made the current value, and none has read it */
    bool weak;   /* see weak_scalar.h */
    number_facts numbers;
    bool is_integer;   /* it has no declared type, and is stored as integers */
    bool is_subscript; /* a subscript is computed from it */
    bool is_position;  /* a scalar that this name means in subscripts and conditions, and so no index */
    int temporaries;
    carrier *carrier;
    const clause *claim; /* that it is orthonormal, made before its first use */
} array_meaning;

typedef struct {
    const symbol *label;
    repetition *block;
} labelled_block;

typedef struct {
    arena *arena;
    hbltile_diag *diag;
    const bindings *given;
    const syntax *syntax;
    index_meaning *indices; /* by symbol id, as are the arrays */
    array_meaning *arrays;
    int array_count;
    program *program;
    block *body; /* that statements are added to */
    int maker_count;
    statement *makers; /* by value id; zeroed for the inputs, and for the values in a block that is not finished */
    const clause *statement;   /* being read */
    struct ancestry *ancestry; /* of the last derivative by an overwritten array */
    int ancestor_count;
    int64_t lookahead_visits; /* see later_extent.c */
    int labelled_count;
    labelled_block *labelled; /* the finished blocks of the open bodies */
} scope;

#define SCOPE_FAIL(s, at, ...) DIAG_FAIL((s)->diag, HBLTILE_INVALID, (at), __VA_ARGS__)

/* The index's meaning, with the statement's part brought up to date. */
index_meaning *scope_index(scope *s, const symbol *name);
/* An index of the current statement, in the loops of its draft. */
affine scope_index_form(scope *s, const symbol *name);
array_meaning *scope_array(const scope *s, const symbol *name);

/* Gives the array its shape, which is copied. */
bool scope_shape_array(scope *s, const node *name, int rank, const int64_t *shape, shape_origin origin);
/* Makes the caller's shape for the array its own, if it has none yet. */
bool scope_adopt_given_shape(scope *s, const node *name);
/* Fails unless the array, which has a shape, has this one. `whose` says where that comes from. */
bool scope_check_shape(scope *s, const node *name, int rank, const int64_t *shape, const char *whose);

/* Gives the array this shape, or checks that it has it. */
bool scope_take_shape(scope *s, const node *name, int rank, const int64_t *shape, const char *whose);

value *scope_new_value(scope *s, const array *of);
/* The current value of an array that has a shape; on its first use, a new input. */
const value *scope_read(scope *s, const symbol *name);
/* The same for a whole array, which must have got a shape by now. NULL on failure. */
const value *scope_read_whole(scope *s, const node *name);
/* Likewise for a statement that accumulates into it, so that a new input is optional. */
const value *scope_read_to_accumulate(scope *s, const symbol *name, reduction reduce);
/* The value that a partial write leaves showing: NULL, for zeros, if the array is new and in no block. */
const value *scope_base(scope *s, const symbol *name);
void scope_write(scope *s, const symbol *name, const value *v);
void scope_add_statement(scope *s, statement made);

/* A name that no array has: the array's, the tag and a number. */
const char *scope_temporary_name(scope *s, const symbol *array, const char *tag);

const char *scope_quote(const scope *s, const node *n);
/* "[2,3]" */
const char *scope_print_shape(const scope *s, int rank, const int64_t *shape);

#endif
