/* The nests that a batch index runs through: they can be run for one slice of it after another. */
#ifndef OPT_MEMORY_BATCH_H
#define OPT_MEMORY_BATCH_H

#include "opt/memory/peak.h"

/* A member's result either has the index on an axis, or is a reduction over it, which is complete only after the last
 * slice. Such a total may be the base of one more member, and is else read by none. */
typedef struct {
    const def_use *def_use;
    int64_t extent;
    const char *name;
    int *loops;    /* by place: the member's loop that is the index, or -1 */
    bool *follows; /* by place: it is no member, and is to run after them */
} batch;

/* By place: the loops that a nest could be sliced along, whatever the other statements do. */
const loop_set *batch_candidates(const def_use *s);
/* Around this axis of a value that a nest makes. It may have no members. */
batch batch_find(const def_use *s, const loop_set *candidates, const value_use *seed, int axis);
/* The axis that the loop subscripts, or -1. */
int batch_axis(const reference *r, int l);
/* Whether the value is needed whole after the slices. */
bool batch_exports(const batch *b, const value_use *u);
/* Whether a member makes it. */
bool batch_makes(const batch *b, const value_use *u);

#endif
