/* Loop distribution, after Allen and Kennedy: each statement becomes a nest of its own, inside those loops alone that
 * carry a cycle of dependences. */
#ifndef CFRONT_TRANSLATE_TRANSLATE_H
#define CFRONT_TRANSLATE_TRANSLATE_H

#include "cfront/translate/statement_nest.h"

/* A nest, or a block that keeps one loop in order. */
typedef struct c_step {
    const nest *nest;             /* the loops of the blocks around it are among its own */
    loop_set fixed;               /* which those are, and the scop's symbols */
    const c_statement *statement; /* NULL, or the one that the nest is */
    loop block;
    int count;
    struct c_step *steps;
} c_step;

typedef struct {
    const item_order *order;
    statement_set set;
    int level;            /* so many loops stay in C around the statements, which must not depend on them */
    bool must_pay;        /* it replaces the loops: refuse what would be slower, or touch other elements */
    storage_table *table; /* which learns their arrays */
    /* Results. */
    c_step root;
    loop_set *ordered; /* for each of the scop's statements that is in the set, the loops that stay in order */
    position at;       /* of a failure, with its reason */
    const char *reason;
} translation;

bool c_translate(translation *t);

#endif
