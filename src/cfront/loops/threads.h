/* Loops that keep their code, but whose passes are independent, so that threads and vectors can share them out, or
 * vectors their sums. */
#ifndef CFRONT_LOOPS_THREADS_H
#define CFRONT_LOOPS_THREADS_H

#include "cfront/loops/buffers.h"

typedef struct {
    const c_loop *loop;
    bool *is_private;       /* for each variable, whether each thread has a copy */
    const c_statement *sum; /* NULL, or the loop's one statement: its passes then go to the lanes of vectors */
    bool has_threads;
    int lanes; /* 0, or so many passes run side by side, inside the loop's inner loops */
    int walk_count;
    const c_access **walks; /* along the lanes they stay in a row, and along their innermost loops they leave it */
    c_buffers buffers;
} shared_loop;

typedef struct {
    int count;
    shared_loop *loops;
    bool has_lanes, has_buffers;
    int64_t buffer_bytes; /* on the heap, for each thread */
    const char *suits;    /* where the sizes are symbols, C for whether the loops have enough to do */
} shared_loops;

/* The outermost such loops, inside the first `level`, that have enough to do. `has` chooses among the statements.
 * With `always`, lanes need little work. */
shared_loops c_shared_loops(const item_order *o, const bool *has, int level, bool always);

#endif
