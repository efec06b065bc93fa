/* A program with its sizes and shapes settled: statements over versioned values. */
#ifndef LOOPNEST_PROGRAM_H
#define LOOPNEST_PROGRAM_H

#include "loopnest/nest.h"

/* The statements between a result and an array, added up over the derivatives of different results. */
enum { PROGRAM_MAX_DERIVATIVE_STEPS = 1 << 21 };

/* result = vjp(of, by, seed); without a seed, grad(of, by). */
typedef struct {
    const char *name;
    position at;
    const value *result, *of, *by, *seed;
} derivative;

typedef enum { STATEMENT_NEST, STATEMENT_DERIVATIVE } statement_kind;

typedef struct {
    statement_kind kind;
    union {
        nest *nest;
        derivative *derivative;
    };
} statement;

typedef struct {
    int count;
    statement *statements;
} block;

typedef struct {
    const value *value;
    bool optional;  /* its first use accumulates into it */
    double initial; /* what an optional input holds if the caller gives none */
} program_input;

/* All of it lives in the arena that it was made in. */
typedef struct {
    int value_count;
    value **values;
    int input_count;
    program_input *inputs; /* in byte order of their names */
    int output_count;
    const value **outputs; /* last values: in `output` order, else in byte order of their names */
    block body;
} program;

#endif
