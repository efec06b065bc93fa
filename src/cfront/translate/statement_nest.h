/* A C statement as a nest. */
#ifndef CFRONT_TRANSLATE_STATEMENT_NEST_H
#define CFRONT_TRANSLATE_STATEMENT_NEST_H

#include "cfront/scop/index.h"
#include "cfront/translate/dependences.h"

/* The array that holds a variable, or a scratch with an axis for each of the loops. */
typedef struct {
    const c_variable *variable;
    const scratch *scratch;
    loop_set expanded;
    bool is_apart;                    /* a second name for the variable, whose reads then need no copy of it */
    bool is_flat;                     /* it has the one axis that C gives it */
    bool is_touched, starts_as_zeros; /* as the echo finds */
    bool lacks_nan; /* likewise: its elements have all been set to a number, and are as yet unchanged */
    array array;
    value value;
    /* Only of one indirect access. A nest's subscripts are affine, so it has a reference that only names the loops on
     * which the access depends, and the echo writes this text in its place. */
    const char *indirect;
    interval index_reads; /* the nest's references that the text reads */
} storage;

/* The arrays of some nests. */
typedef struct {
    const scop *scop;
    bool for_running;     /* then no array is larger than its memory, and scratch that is inlined needs none */
    bool replaces_loops;  /* then a result must be the one that C gives, and not only the same function */
    int level;            /* a scratch that is private to no more loops than this stays in its variable */
    loop_set *sequential; /* NULL, or for each web the loops whose passes may go on sharing its storage */
    bool has_indirect;
    int count;
    storage **items;
} storage_table;

const storage *c_storage_of(storage_table *table, const item_order *o, const c_access *x);
const storage *c_storage_of_variable(storage_table *table, const c_variable *v);
/* A new one, for an indirect access to the variable. */
storage *c_storage_for_indirect(storage_table *table, const c_variable *v);
storage *c_storage_behind(const storage_table *table, const reference *r);
/* From a subscript for each axis of the variable's shape. The first dimensions of the frame are the counters. */
reference c_reference(arena *a, const storage *of, const frame *f, const affine *subscripts);

/* Gives the frame's nest its references and its body. Otherwise says why not, in a few words. `ordered` has the
 * statement's loops that stay in order. */
const char *c_nest_fill(storage_table *table, const item_order *o, const c_statement *st, const frame *f,
                        loop_set ordered);
/* Compilers leave a loop with such a body scalar, since the function may set errno. */
bool c_calls_function(const expr *e);

#endif
