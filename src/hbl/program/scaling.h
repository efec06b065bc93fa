/* Which reads only scale a statement. A sum or a maximum that is read so may still be running, as in online softmax.
 * The schedules use that, and the bounds must allow for it. */
#ifndef HBL_PROGRAM_SCALING_H
#define HBL_PROGRAM_SCALING_H

#include "loopnest/timeline.h"

/* How an expression depends on one value. */
typedef struct {
    bool reads_it, reads_others;
    bool is_scaled; /* it is a function of the value alone, times something that does not read it */
    bool is_linear; /* that function is the value itself */
} dependence;

/* The nest's only reference to the value, or -1. */
int nest_only_read(const nest *n, const value *v);
/* Of the nest's body. All is false unless it is a sum from zero with one reference to the value. */
dependence dependence_on(const nest *n, const value *v, bool is_maximum);
/* For each event in a block: whether it is a nest whose result only later sums need, as a factor. It may then be made
 * with a running scale, which those sums put right. */
bool *scaling_deferred(arena *a, const timeline *t);

#endif
