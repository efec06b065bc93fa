/* The program of nests that is being built, with what is known about each of its values. */
#ifndef AD_EXPANSION_H
#define AD_EXPANSION_H

#include "loopnest/program.h"
#include "loopnest/table.h"
#include "loopnest/tape.h"

/* Over all nests made for derivatives. Their number can grow exponentially with the order. */
enum { EXPANSION_MAX_REFERENCES = 1 << 19 };

typedef struct {
    int maker; /* the place of its nest among the statements, or -1 */
    int reader_count;
    int *readers; /* in order, those that have it as their base included */
    /* Some derivative is taken by it. No other value may then be computed from it as a shortcut, since a later
     * derivative would see a dependence that the program does not have. */
    bool is_variable;
    tape tape;               /* of its nest, once it is needed */
    const struct ties *ties; /* of its nest, if that is a max or min reduction, once they are needed */
} value_facts;

typedef struct {
    arena *arena;
    hbltile_diag *diag;
    program *program;
    value_facts **facts; /* by value id */
    table names;         /* of arrays, each with the last number that was appended to it */
    position at;         /* of the derivative being expanded */
    int reference_count;
} expansion;

/* With the inputs, outputs and values of the given program, and no statements. */
expansion expansion_start(arena *a, const program *p, hbltile_diag *diag);
void expansion_add(expansion *x, nest *n);
nest *expansion_nest(const expansion *x, int place);
const tape *expansion_tape(expansion *x, const nest *n);

/* Like the model, with an unused name that starts with `stem`. If it is padded, then with 0. */
const array *expansion_new_array(expansion *x, const array *model, const char *stem);
const value *expansion_new_value(expansion *x, const array *of);
/* draft_finish, for a nest that belongs to the current derivative. */
nest *expansion_finish(expansion *x, const nest *draft, reference left, const expr *body, loop_set loops);
/* Adds such a nest. Given a base, it accumulates onto that. Returns NULL if it is past a limit. */
nest *expansion_emit(expansion *x, const nest *draft, reference left, const expr *body, loop_set loops,
                     const value *base);
/* Adds a nest that copies a value into another array of its shape. Returns NULL if it is past a limit. */
const value *expansion_copy(expansion *x, const value *from, const array *to);

#endif
