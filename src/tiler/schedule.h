/* An order of a nest's points. */
#ifndef TILER_SCHEDULE_H
#define TILER_SCHEDULE_H

#include "loopnest/nest.h"

typedef enum { ROLE_SERIAL, ROLE_THREADED, ROLE_UNROLLED, ROLE_VECTOR } loop_role;

/* Cuts its points into slabs of `step` consecutive values of a linear form, and visits them in increasing order. Slabs
 * start where the enclosing slab of the same form starts, else at the form's least value over the nest. */
typedef struct {
    affine along;   /* its constant is 0 */
    int64_t modulo; /* if not 0, the form is taken modulo this */
    int64_t step;
    loop_role role;
} schedule_loop;

typedef struct {
    int reference;
    int depth; /* its tile is copied to a panel inside this many loops */
} schedule_pack;

typedef struct {
    int loop_count, pack_count;
    schedule_loop *loops; /* the outermost first; points still tied run in the order of the nest's loops */
    schedule_pack *packs;
    /* A kernel follows this many of the loops. The points inside them are a box, which its leaf runs as register tiles.
     */
    int leaf_depth;
} schedule;

/* The index of a loop that is along a single one, else -1. */
static inline int schedule_loop_index(const schedule_loop *l)
{
    const loop_set loops = affine_loops(&l->along);
    if (l->modulo || __builtin_popcount(loops) != 1)
        return -1;
    const int index = __builtin_ctz(loops);
    return l->along.coefficient[index] == 1 ? index : -1;
}

#endif
