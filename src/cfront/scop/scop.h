/* A run of C statements whose loops and subscripts are affine, once its sizes have their values. */
#ifndef CFRONT_SCOP_SCOP_H
#define CFRONT_SCOP_SCOP_H

#include "cfront/read/tree.h"
#include "lang/parse.h"

#include <isl/aff.h>
#include <isl/map.h>
#include <isl/set.h>
#include <isl/space.h>

enum { C_MAX_DEPTH = 16, C_MAX_STATEMENTS = 256, C_MAX_ACCESSES = 4096, C_MAX_ADDED_SYMBOLS = 128 };

typedef enum {
    C_UNUSED,
    C_DATA,
    C_SIZE,     /* an integer that stays the same, and whose value is known */
    C_ITERATOR, /* of some loop */
    C_SHORTHAND /* an index or a pointer that is replaced by what it was set to */
} c_role;

typedef struct {
    const c_symbol *symbol;
    const char *name; /* an identifier that no other variable of the scop has */
    c_role role;
    int64_t size;
    bool is_written;
    bool is_private;    /* no pointer reaches it */
    bool is_live;       /* its last value may be read after the scop */
    bool is_needed;     /* of a pointer: where it points may matter after the scop */
    bool varies_around; /* a loop around the scop assigns it */
    bool is_stepped;    /* a size or a pointer that the loops move on; the variable stands for its first value */
    bool is_relied_on;  /* a size of the statements, though simpler subscripts and limits may no longer name it */
    bool is_inner;      /* declared inside one of the scop's statements */
    /* In memory it is `extents`, from index `origin` of the first axis on. A flat array may be seen as `shape`. */
    int64_t origin, extents[C_MAX_RANK];
    int rank;
    int64_t shape[C_MAX_RANK];
    bool is_ragged;               /* the last row of `shape` may run past its memory */
    bool has_whole_rows;          /* behind its row pointers, the loops reach every element of `shape` */
    bool is_unbounded;            /* the data decide how far the loops reach, and its type does not tell */
    bool is_padded;               /* a read under a condition would leave it without that */
    isl_set *sure_elements;       /* NULL until c_sure_elements has found them */
                                  /* Where the sizes are symbols; see strides.h. */
    struct c_polynomial *strides; /* of a flat array, for each axis */
    bool has_narrow_offsets;      /* C computes them modulo 2^32 */
} c_variable;

/* Its counter is the iterator itself if the step is 1 or -1, else the number of the pass. */
typedef struct c_loop {
    const c_node *node, *start;
    const c_variable *iterator;
    const char *name; /* unlike those of the loops around it */
    int64_t step;
    const struct c_loop *outer;
    int depth;       /* the loops around it */
    isl_set *domain; /* its passes */
} c_loop;

typedef struct {
    const c_node *node;
    c_variable *variable;
    int statement;
    bool writes;
    bool is_certain;    /* every run of the statement makes it */
    int data_tests;     /* the conditions on data that govern it; with none, it is made at each point of `map` */
    bool is_indirect;   /* a subscript is not affine, so `map` has all the elements that it might name */
    bool accumulates;   /* it writes or reads the element that its statement reduces into */
    bool is_apart;      /* it reads the array that its statement writes, but only where nothing in the scop does */
    affine *subscripts; /* in the counters, one for each axis of the shape; NULL if they need a division or cases */
    isl_map *map;       /* from the counters to the elements */
} c_access;

/* An assignment, or any other statement that is taken as a whole, such as a loop whose limits are data. */
typedef struct {
    const c_node *node;
    int item, depth;
    const c_loop *loops[C_MAX_DEPTH];
    isl_set *domain;
    int first_access, access_count; /* in the order in which they happen */
    /* If it comes down to `target = value`; else NULL. */
    const c_node *target, *value;
    /* If that combines a term into the target; else NULL. */
    const c_node *term;
    reduction reduce;
    bool is_regrouped; /* the term joins several operands, which C takes into the target one by one */
    /* A nest's extreme is NaN if its start or any term is. In C, a later term may replace that NaN. */
    enum { C_KEEPS_NAN, C_REPLACES_NAN_START, C_REPLACES_ANY_NAN } nan_rule;
} c_statement;

enum { C_MAX_TIME_LEVELS = 4 };

/* A statement at the scop's top level. */
typedef struct {
    const c_node *written, *node; /* the latter simplified */
    int first, end;               /* its statements */
    bool has_sunk_test;           /* a test of data that skipped loops now stands inside them */
    int last_value_count;
    const c_node **last_values; /* assignments that leave its shorthands as the loops do, all made at once */
} c_item;

/* A test that is taken to have this outcome when the scop starts: of a pointer, of sizes, or of a real that chooses
 * among loops. */
typedef struct {
    const c_node *test;
    bool holds;
} c_assumption;

/* The variables whose values the user has yet to give. */
typedef struct {
    position at;
    int count;
    const c_symbol **symbols;
} c_missing;

/* A shorthand whose meaning reads this, which the scop must then leave as it is. */
typedef struct {
    const c_node *at;
    const c_variable *shorthand, *data;
} c_reliance;

/* Loops that cannot be replaced may still have a bound; see simplify/exits.h. */
typedef enum { C_TO_RUN, C_ALL_PASSES, C_FIRST_PASS } c_reading_kind;

/* It owns its isl objects. */
typedef struct {
    arena *arena;
    isl_ctx *isl;
    const c_function *function; /* once it is read, a copy with the symbols that simplifying has added */
    struct c_symbols *symbols;  /* NULL if each size stands for its value */
    bool fast_math;             /* as in c_input */
    bool keeps_arrays;          /* none is to be split into its time levels */
    bool has_time_levels;       /* a loop over them has been unrolled */
    c_reading_kind reading;
    bool may_end_early; /* a way out of the loops has been left out of them */
    c_missing missing;
    /* What one try at reading it teaches the next: the integers that can be neither shorthands nor indices. */
    bool *is_data, has_more_data;
    int most_symbols, reliance_count;
    c_reliance *reliances;
    bool repeats;          /* it is inside a loop */
    c_variable *variables; /* one for each of the function's symbols */
    int item_count, loop_count, statement_count, access_count, assumption_count;
    c_loop **loops;
    c_item *items;
    c_statement *statements;
    c_access *accesses;
    c_assumption *assumptions;
} scop;

/* HBLTILE_UNSUPPORTED is for code outside the subset, and HBLTILE_INVALID for a size with a wrong value or
 * none. Either way the scop is to be released. */
bool scop_read(scop *s, const c_node *const *items, int count, const bindings *given, hbltile_diag *diag);
void scop_release(scop *s);

static inline c_variable *scop_variable(const scop *s, const c_node *name)
{
    return &s->variables[name->symbol->number];
}

/* NULL if no variable has this `name`. */
const c_variable *scop_variable_named(const scop *s, const char *name);
/* The name, lengthened until no variable of the scop has it. */
const char *c_fresh_name(const scop *s, const char *name);
/* A variable that the function does not have. NULL if there are too many. */
c_variable *scop_add_variable(scop *s, const c_symbol *like);
/* The name of a new scalar that lives inside the scop, or NULL. */
const c_node *scop_add_local(scop *s, const c_node *at, const char *name, const c_type *type, c_role role);
void scop_assume(scop *s, const c_node *test, bool holds);
/* Has the scop read again, with this integer as data. False if it is no such integer. */
bool scop_take_as_data(scop *s, const c_variable *v);
void c_missing_add(arena *a, c_missing *missing, position at, const c_symbol *symbol);
/* Asks for them all. */
bool c_missing_refuse(arena *a, const c_missing *missing, hbltile_diag *diag);
/* Whether it has an indirect subscript, or a loop whose limits are data. */
bool scop_follows_data(const scop *s);
bool scop_has_unbounded(const scop *s);
/* How often the statement runs, where a loop inside it is taken to have a few passes. */
double scop_points(const scop *s, const c_statement *st);
static inline bool scop_is_in_loop(const c_statement *st, const c_loop *loop)
{
    return st->depth > loop->depth && st->loops[loop->depth] == loop;
}

/* The loops around both statements. */
int scop_common_depth(const c_statement *first, const c_statement *second);
/* The statement's access by this node; NULL if it has none. */
const c_access *scop_access(const scop *s, const c_statement *st, const c_node *node, bool writes);
/* The statement's write, if it surely adds a real to that element; else NULL. */
const c_access *scop_sum_of(const scop *s, const c_statement *st);
/* What the subscripts alone tell of two accesses, which is far quicker than asking isl. The middle two compare runs
 * with equal counters. */
typedef enum { C_MAY_MEET, C_SAME_IN_A_PASS, C_APART_IN_A_PASS, C_NEVER_MEET } c_meeting;
c_meeting c_meeting_of(const c_access *x, const c_access *y);
/* Makes the map anew from the subscripts. */
void c_access_set_map(const scop *s, c_access *x);
dtype scop_dtype(const c_variable *v);
/* Whether kernels take integers of this type as they are. */
bool scop_has_kernel_integers(const scop *s, const c_type *type);

/* The steps of scop_read, in order. */
void scop_find_liveness(scop *s);
bool scop_simplify_statements(scop *s, hbltile_diag *diag);
void scop_name_elements(scop *s);
bool scop_assign_roles(scop *s, const bindings *given, hbltile_diag *diag);
bool scop_substitute(scop *s, hbltile_diag *diag);
void scop_settle_branches(scop *s, const bindings *given);
void scop_split_branches(scop *s);
bool scop_collect(scop *s, hbltile_diag *diag);
bool scop_lay_out(scop *s, hbltile_diag *diag);
void scop_recognise(scop *s, c_statement *st);

#define C_UNSUPPORTED(diag, node, ...) DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, (node)->at, __VA_ARGS__)

#endif
