/* Where each value of a program without derivatives comes from. */
#ifndef LOOPNEST_ORIGINS_H
#define LOOPNEST_ORIGINS_H

#include "loopnest/program.h"

/* All NULL for an input. */
typedef struct {
    int place; /* from 1, in the order of the text; a block has one place at its start and one at its end */
    const nest *nest;
    const call *call;
    const repetition *block; /* of a carried value's `inside` and `final` */
    const carried_value *carried;
    const value *was; /* of a restored value */
} origin;

/* By value id. */
origin *origins_of(arena *a, const program *p);
/* The values that it is computed from, some of which may be NULL. */
int origin_source_count(const origin *o);
const value *origin_source(const origin *o, int k);

#endif
