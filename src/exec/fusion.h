/* Joins elementwise statements to their neighbours, so that the arrays between them never reach memory. */
#ifndef EXEC_FUSION_H
#define EXEC_FUSION_H

#include "loopnest/program.h"

typedef struct {
    arena *arena;
    program program; /* with statements of its own. Those that were absorbed are still there, but nothing uses them. */
    int *made_by;    /* for each value its statement, or -1 */
    int *users;      /* for each value, how many statements and outputs need it */
} fusion;

/* Takes a program of nests only. Writes each map that has one user into that user, unless that repeats much work. */
fusion fusion_of_producers(arena *a, const program *p);
/* If this statement is a map of a reduction that nothing else uses, the two as one nest that finishes. Else NULL. */
nest *fusion_of_consumer(const fusion *f, int consumer);

#endif
