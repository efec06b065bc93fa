/* Loops that keep their code, but whose passes are independent, so that threads can share them out, or vectors their
 * sums. */
#ifndef CFRONT_LOOPS_THREADS_H
#define CFRONT_LOOPS_THREADS_H

#include "cfront/translate/dependences.h"

typedef struct {
    const c_loop *loop;
    bool *is_private;       /* for each variable, whether each thread has a copy */
    const c_statement *sum; /* NULL, or the loop's one statement: its passes then go to the lanes of vectors */
} shared_loop;

typedef struct {
    int count;
    shared_loop *loops;
} shared_loops;

/* The outermost such loops, inside the first `level`, that have enough to do. `has` chooses among the statements. */
shared_loops c_shared_loops(const item_order *o, const bool *has, int level);

#endif
