/* Array privatization and contraction. An array whose values never leave a pass of a loop, as the work arrays of a line
 * solver do not, can give way to a small buffer for each thread. Threads may then share the loop, the lanes of a strip
 * lie side by side, and nothing streams through memory that is only to be overwritten. */
#ifndef CFRONT_LOOPS_BUFFERS_H
#define CFRONT_LOOPS_BUFFERS_H

#include "cfront/translate/dependences.h"

typedef struct {
    const c_variable *variable;
    int64_t strides[C_MAX_RANK]; /* 0 for an axis on which a pass keeps to one place */
    int64_t elements;            /* for one pass */
    bool has_results;            /* some passes leave values that may be read later, and so need the array itself */
    interval last[C_MAX_DEPTH];  /* a box around those passes, in the counters of the loops further out */
    int64_t place;               /* in bytes, in a thread's memory; -1 if it is small enough for the stack */
} c_buffer;

typedef struct {
    int count;
    c_buffer *items;
} c_buffers;

/* Those that the statements in `has` could use inside the loop. None where the sizes are symbols. */
c_buffers c_buffers_of(const item_order *o, const bool *has, const c_loop *loop);

#endif
