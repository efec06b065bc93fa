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
} schedule;

#endif
