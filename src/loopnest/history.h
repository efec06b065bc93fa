/* A block often fills an array window by window, as in U[t+1,i] = f(U[t,i]). What it reads there is never written
 * again, so the finished array has it all, and no pass needs a copy of its own. */
#ifndef LOOPNEST_HISTORY_H
#define LOOPNEST_HISTORY_H

#include "loopnest/program.h"

/* A window that is read in a block, or in an inner one, and that `final` has too. */
typedef struct lasting_read {
    const value *window, *final;
    const call *write; /* that puts it there, or NULL if it lies where it is read from */
} lasting_read;

typedef struct {
    int count;
    lasting_read *reads;
} lasting_reads;

/* Those that it can prove, of all the arrays that the block carries. Those that lie in place come first. */
lasting_reads history_lasting_reads(arena *a, const repetition *r);
/* The windows that the block's own body reads from a carried array and may then overwrite, if only windows of the array
 * change. Their `final` is the array's. */
lasting_reads history_lost_reads(arena *a, const repetition *r, const carried_value *c);
/* Makes a call that reads the window, or a copy of it, read the finished array. */
void history_redirect(arena *a, call *read, const lasting_read *to);
/* A copy of the statements in which those windows are read from the finished arrays. */
block history_read_from_final(arena *a, const block *b, const lasting_reads *lasting);

#endif
