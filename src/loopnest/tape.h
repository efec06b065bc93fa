/* A nest's body as a list of operations, each distinct one once, for those who evaluate it or write it as C. */
#ifndef LOOPNEST_TAPE_H
#define LOOPNEST_TAPE_H

#include "loopnest/nest.h"

typedef struct {
    expr_kind kind;
    double number;
    int reference; /* the first of the nest's reads that is equal to the one written */
    const affine *index;
    int operand[2]; /* earlier operations */
    loop_set loops; /* on which the result depends */
    bool is_narrow; /* a function or power that is written as f32(exp(f32(x))): it is computed as an f32 nest would */
} operation;

typedef struct {
    int count;
    operation *operations;
    int body, epilogue; /* the operations that give their values; without an epilogue, the body's is the last */
} tape;

tape tape_of_nest(arena *a, const nest *n);
bool nest_has_operation(const nest *n, expr_kind kind);
bool operation_equal(const operation *p, const operation *q);

#endif
