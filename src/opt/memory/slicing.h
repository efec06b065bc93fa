/* Batch fusion: where an index runs through a chain of nests, as a batch does through a forward and a backward sweep,
 * they run for one slice of it at a time. The arrays between them then hold one slice. */
#ifndef OPT_MEMORY_SLICING_H
#define OPT_MEMORY_SLICING_H

#include "loopnest/program.h"

typedef struct {
    int threads;
    bool if_free;      /* slice where the model says that it costs no time */
    double most_bytes; /* 0, or what the arrays inside a slice should fit in, whatever that costs */
} slicing_goal;

typedef struct {
    const program *program; /* the given one, if nothing is sliced */
    double cost;            /* the modelled time that the slices add, in flops; negative if they save some */
} sliced_program;

/* Takes a program without derivatives. */
sliced_program slicing_apply(arena *a, const program *p, slicing_goal goal);

#endif
