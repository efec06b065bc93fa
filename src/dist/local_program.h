/* One rank's share of a mapped program, as a program of its own: the same blocks, nests on its own boxes, and exchanges
 * between them. The planner and the executor run it like any other. */
#ifndef DIST_LOCAL_PROGRAM_H
#define DIST_LOCAL_PROGRAM_H

#include "dist/mapping.h"
#include "dist/transfer.h"

typedef struct {
    int time; /* of the statement that it serves, in the mapping's timeline */
    const transfer *transfer;
    int64_t runs; /* of that statement, for each of its own */
} listed_transfer;

typedef struct {
    /* Its inputs and outputs are the rank's boxes of the whole program's, in their layouts. None is optional. */
    program program;
    int transfer_count;
    listed_transfer *transfers;
} local_program;

/* The mapping and the post must outlive it. Not collective. */
local_program *local_program_make(arena *a, const mapping *m, const post *p);

#endif
