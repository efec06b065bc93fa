/* What the writers of sums, products and calls share. */
#ifndef OPT_ALGEBRA_WRITER_H
#define OPT_ALGEBRA_WRITER_H

#include "loopnest/builder.h"
#include "opt/algebra/graph.h"

/* A tensor's axis a is the value's axis place[a]. */
typedef struct {
    const value *value;
    uint8_t place[ARRAY_MAX_RANK];
} storage;

typedef struct {
    graph *graph;
    arena *kept;
    builder builder;
    storage **stored; /* by tensor, once it is written */
    bool *is_named;   /* by tensor: a statement as written reads its value */
} writer;

/* Writes an array or a product, unless that is done. */
const storage *writer_stored(writer *w, const tensor *t);
void writer_add(writer *w, level *at, statement s);
/* The value of a new array, with an unused name that starts with the stem. */
value *writer_new_array(writer *w, const char *stem, int rank, const loop *axes, dtype type);
/* Copies loops, with names that differ from each other and from the indices of the blocks around. */
void writer_name_loops(writer *w, const level *at, const loop *loops, int count, loop *named);

/* Writes the call, and stores its results. */
void write_eigh(writer *w, const tensor *maker);
/* Stores the tensor, with its axes in order, in a value. */
storage *writer_place(writer *w, const tensor *t, const value *in);
/* Writes a product whose step has an inverse. */
void write_call(writer *w, const tensor *product, const storage *result);
/* Copies a sum to its result, if enough digits are left of it beside the magnitudes of its terms. */
void write_check(writer *w, const tensor *t, const value *unchecked, const value *magnitude, const value *result);

#endif
