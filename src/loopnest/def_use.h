/* Who makes and who reads each value. A place is the number of an event of a timeline, or of a statement of a block. */
#ifndef LOOPNEST_DEF_USE_H
#define LOOPNEST_DEF_USE_H

#include "loopnest/table.h"
#include "loopnest/timeline.h"

typedef struct {
    const value *value;
    int number; /* among all uses */
    int maker;  /* the place that makes it, or -1 if it is from outside */
    int reader_count;
    int *readers;   /* places, in order and each once; to be a base is to be read */
    int escapes;    /* how often it is an output; in a block's body, the `next` of a carried value */
    bool is_output; /* it escapes from the program */

    /* How it is made. All are NULL if it is from outside, an index, a record or a derivative. */
    nest *nest;
    const call *call;
    const repetition *block; /* with `carried`, of an `inside` or a `final` */
    const carried_value *carried;
    const value *was; /* of a restored value */
} value_use;

typedef struct {
    int count;
    value_use **uses;
} use_list;

typedef struct {
    arena *arena;
    block block; /* empty, if it is of a timeline */
    use_list all;
    use_list *reads, *results; /* by place, each value once */
    table by_value;            /* not a list of all values, since each of many small blocks may have its own */
} def_use;

def_use def_use_of_program(arena *a, const program *p, const timeline *t);
/* An inner block counts as one statement. `owner` is the block whose body `b` is to be, or NULL for the program. */
def_use def_use_of_block(arena *a, const program *p, const repetition *owner, block b);

/* A value that no place makes or reads has no maker and no readers. */
const value_use *def_use_find(const def_use *d, const value *v);
/* The block's statement at `place`, or NULL if that is -1 or of another kind. */
nest *def_use_nest(const def_use *d, int place);
/* Whether one place reads it, and nothing else needs it. */
bool value_use_is_single(const value_use *u);

#endif
