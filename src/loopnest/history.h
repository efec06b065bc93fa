/* A block often fills an array window by window, as in U[t+1,i] = f(U[t,i]). What it reads there is never written
 * again, so the finished array has it all, and no pass needs a copy of its own. */
#ifndef LOOPNEST_HISTORY_H
#define LOOPNEST_HISTORY_H

#include "loopnest/program.h"

/* A window that is read in a block, or in an inner one, and that `final` has in the same place. */
typedef struct {
    const value *window, *final;
} lasting_read;

typedef struct {
    int count;
    lasting_read *reads;
} lasting_reads;

/* Those that it can prove, of all the arrays that the block carries. */
lasting_reads history_lasting_reads(arena *a, const repetition *r);
/* A copy of the statements in which those windows are read from the finished arrays. */
block history_read_from_final(arena *a, const block *b, const lasting_reads *lasting);

#endif
