/* Joins elementwise statements to their neighbours, so that the arrays between them never reach memory. */
#ifndef OPT_FUSION_FUSION_H
#define OPT_FUSION_FUSION_H

#include "loopnest/timeline.h"

typedef struct {
    arena *arena;
    timeline *timeline; /* whose nests are replaced. Those that were absorbed are still there, but nothing uses them. */
    int *users;         /* for each value, how many statements and outputs need it */
    bool has_layers;    /* then each thread keeps to its run of slabs, for which it has made the inputs */
    bool is_on_device;
} fusion;

/* Writes each map that has one user, in its own block, into that user, unless that repeats much work. */
fusion fusion_of_producers(arena *a, const program *p, timeline *t, bool is_on_device);
/* The statement as a map that reads its base like any other array, or NULL. An input stays a base, as it may be absent.
 */
nest *fusion_as_map(const fusion *f, int s);
/* If this statement is a map of a reduction that nothing else uses, the reduction's result. Else NULL. */
const value *fusion_sum_finished(const fusion *f, int consumer);
/* That reduction, with the map as its epilogue. */
nest *fusion_with_epilogue(const fusion *f, const nest *sum, int consumer);
/* Whether the nest reads bound weights, which threads share out by rows or columns, and never along the sum. */
bool fusion_is_layer(const nest *n);

#endif
