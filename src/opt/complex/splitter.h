/* What the parts of the pass in split.h share: the new program, and how pairs are read and written there. */
#ifndef OPT_COMPLEX_SPLITTER_H
#define OPT_COMPLEX_SPLITTER_H

#include "loopnest/builder.h"
#include "loopnest/draft.h"
#include "loopnest/timeline.h"

/* A value of an expression. A part that is NULL is exactly 0, and takes no arithmetic. */
typedef struct {
    const expr *re, *im;
    bool is_complex;
    /* NULL, or one expression that is each of the parts in turn as the loop `part` runs. So it is for a complex read
     * times a real, which then runs as a real statement does, on whole vectors. */
    const expr *both;
} pair;

typedef struct {
    arena *arena;
    hbltile_diag *diag;
    builder builder;
    timeline timeline;   /* of the complex program */
    bool *may_be_sparse; /* by the id of one of its values */
    table embeddings;    /* see split_call.c */
    int order;           /* the most times that derivatives may pass through a statement */
    bool failed;

    /* Of the statement that is being split. */
    nest *draft;     /* its loops and then the two below; a reference to a complex array names the real part */
    int part, other; /* loops over the two parts */
    dtype type;      /* that it computes in */
    const char *name;
    bool is_sparse;        /* it may read or write a sparse array */
    bool is_condition;     /* of an `until`, which has no room for more statements */
    table pairs, outlines; /* by the address of an expression */
    nest *last;            /* the latest that was added */
} splitter;

/* Where the terms of a statement go, one nest after another. */
typedef struct {
    const nest *draft; /* for its conditions; NULL for none */
    reference left;    /* with the value so far, which is NULL before the first nest unless there is a base */
    const array *array;
    bool accumulates;
    reduction reduce;
} sink;

/* Loops in the order of some array's axes. */
typedef struct {
    int count, loops[NEST_MAX_LOOPS];
    loop_set set;
} loop_order;

/* The value that stands for one of the complex program's. NULL stays NULL. */
const value *splitter_value(const splitter *s, const value *old);
/* Starts a statement with these loops, references and conditions. False if it has no room for the loops over parts. */
bool splitter_start(splitter *s, const nest *draft, const char *name);
#define SPLITTER_FAIL(s, ...) ((s)->failed |= !DIAG_FAIL((s)->diag, HBLTILE_UNSUPPORTED, (s)->draft->at, __VA_ARGS__))

/* The subscripts of a complex array's element come with room for the part, which is 0. */
pair splitter_read(splitter *s, reference r);
/* Adds the nests that sum the value over the loops. */
void splitter_write(splitter *s, sink *to, pair z, loop_set loops);
/* Adds one nest. `part` is the last subscript of a complex array. */
void splitter_write_part(splitter *s, sink *to, affine part, const expr *body, loop_set loops);
/* Makes the latest nest give this value, which is of its array. */
void splitter_finish(splitter *s, const value *result);

/* Appends those loops of the set that the order lacks: first as the reference has them, if it is not NULL. */
void loop_order_add(loop_order *order, loop_set loops, const reference *like);
loop_order loop_order_of(loop_set loops);
/* A new array with an axis for each of the loops, and then one for the parts if it is complex. */
sink splitter_temporary(splitter *s, const loop_order *axes, bool is_complex, const char *tag);
/* A new real array that holds z where the loop `other` is 0 and w where it is 1. The axes include both loops over
 * parts. With w = i z, to sum over `other` against the parts of y is to multiply y by z. */
reference splitter_expanded(splitter *s, const loop_order *axes, pair z, pair w, const char *tag);

/* What an expression of the draft depends on, and its operations if it is written out. */
typedef struct {
    loop_set loops;
    int64_t size;
} outline;
outline splitter_outline(splitter *s, const expr *e);
outline splitter_outline_of_pair(splitter *s, pair z);
/* The same value, from an array of its own if its text is long. A formula repeats its operands, so without this nested
 * functions would grow exponentially. */
pair splitter_shortened(splitter *s, pair z);

/* In split_expression.c. The expression is of the complex statement. */
pair split_expression(splitter *s, const expr *e);
/* In split_product.c. Writes the term, summed over the loops, if it is a product that gains from steps of its own. */
bool split_product(splitter *s, sink *to, const expr *term, bool negated, loop_set loops);
/* In split_product.c, for `*=` and `prod`. */
void split_running_product(splitter *s, sink *to, const expr *body, loop_set loops);
/* In split_call.c, for the calls on matrices. */
void split_call(splitter *s, const call *c);
/* A complex copy of a real value, or the value itself if it is complex. */
const value *splitter_widened(splitter *s, const value *v, position at);
/* A new value like `result` but real, unless it is real itself. splitter_deliver then copies it there. */
const value *splitter_real_twin(splitter *s, const value *result);
void splitter_deliver(splitter *s, const value *result, const value *twin, position at);

#endif
