/* A program under construction: how every pass makes new arrays, values and statements. */
#ifndef LOOPNEST_BUILDER_H
#define LOOPNEST_BUILDER_H

#include "loopnest/program.h"
#include "loopnest/table.h"

enum { BUILDER_MAX_DEPTH = 2 * PROGRAM_MAX_DEPTH }; /* of blocks, with their replays */

typedef struct {
    arena *arena;
    program *program;
    block *open[BUILDER_MAX_DEPTH + 1]; /* the program's body, then those of the blocks that have been entered */
    int depth;       /* new statements go to open[depth]; lower it for a while to put one before the enclosing blocks */
    table names;     /* of arrays, each with the last number that was appended to it */
    int named_count; /* of the values whose arrays are among the names */
} builder;

/* Starts a program that has all of `model` but its statements. The model's values keep their ids. */
builder builder_start(arena *a, const program *model);

/* A dense array with the shape and type of `model`, no symmetry, and an unused name that starts with `stem`. If it is
 * padded, then with 0. */
array *builder_new_array(builder *b, const array *model, const char *stem);
value *builder_new_value(builder *b, const array *of);
/* A new value of a new array; see builder_new_array. */
value *builder_new_temporary(builder *b, const array *model, const char *stem);
/* Another version of the model's array, which is symmetric if the model is. */
value *builder_new_version(builder *b, const value *model);

void builder_add(builder *b, statement s);
/* Empties the body of `r`. New statements go there until builder_leave, after which the caller adds `r` itself. */
void builder_enter(builder *b, repetition *r);
void builder_leave(builder *b);

/* Gives the nest to add in the place of this one, or NULL for none. It may add statements before that. */
typedef nest *nest_rewriter(builder *b, nest *n, void *context);
/* Adds the statements, with each nest rewritten, in blocks too. */
void builder_add_rewritten(builder *b, block from, nest_rewriter *rewrite, void *context);

/* For a pass that holds its own lists of statements. */
void block_append(arena *a, block *to, statement s);
statement statement_of_nest(nest *n);
statement statement_of_call(call *c);
statement statement_of_repetition(repetition *r);

#endif
