/* A local program in the making, shared by its stages. What a rank sends and receives follows from the mapping alone,
 * so each decides for itself what to copy, what to use in place and which exchanges to leave out. */
#ifndef DIST_LOCALIZER_H
#define DIST_LOCALIZER_H

#include "dist/local_program.h"
#include "loopnest/builder.h"

/* A local value, and the box of the whole array that it stores. */
typedef struct {
    const value *value;
    const span *box;
} held;

typedef struct kept_copy {
    spread where;
    bool exact;
    held held;
    struct kept_copy *earlier;
} kept_copy;

typedef struct {
    held home;
    int depth; /* of the block that makes it */
    kept_copy *copies;
    const division *owner; /* of a field, whose `home` has a halo around its box in this layout; else NULL */
    const struct spread_call *factored; /* NULL, or the solver that has made its factors */
    const value *factors;
} local_state;

typedef struct halo_block halo_block;

typedef struct {
    arena *arena;
    const mapping *mapping;
    const post *post;
    int rank, time;
    local_program *made;
    local_state *values; /* by the whole program's ids */
    builder builder;
    const halo_block *halos; /* of the block that is being added, or NULL */
} localizer;

spread local_home_of(const localizer *z, const value *whole);
/* A new value for this rank's box. */
held local_new(localizer *z, const spread *where);
/* A sparse copy, without the zeros. */
held local_nonzeros(localizer *z, held dense);
void local_define(localizer *z, const value *whole, held home);

/* A CALL_EXCHANGE without arguments yet. The result may be NULL. */
call *local_add_exchange(localizer *z, const exchange_step *step, const value *result);
/* Adds the transfer as a call that makes the result, or if that is NULL only sends. */
void local_add_transfer(localizer *z, transfer *t, const value *result, const value *base, const value *source);
/* A value that holds this rank's box of `where`: perhaps more, unless it must be `exact`. All ranks call it alike. With
 * `keep`, the copy may be made before enclosing blocks and serve later statements. */
held local_fetch(localizer *z, const value *whole, const spread *where, bool exact, bool keep);

/* The statement of the present time. */
void local_add_nest(localizer *z);
void local_add_matrix_call(localizer *z);
void local_add_spread_call(localizer *z, const call *c);
void local_add_repacking(localizer *z, const call *c);
void local_add_window(localizer *z, const call *c);
/* The nest on those values of its loops, with reference r in boxes[r]. */
nest *local_nest(arena *a, const nest *n, const span *loops, const held *boxes);

/* local_halos.c. The plan for the block that starts at the present time, or NULL if it is not one of stencils. */
const halo_block *local_plan_halos(const localizer *z);
bool local_is_field(const localizer *z, const value *whole);
/* Whether a window is of a small array that such a block does not change, like a source's signal. */
bool local_reads_everywhere(const localizer *z, const call *window);

/* The rest is only for a block with such a plan. */
/* A value that holds this rank's box and its halo. All ranks call it alike. */
held local_field(localizer *z, const value *whole);
const value *local_new_field(localizer *z, const value *whole);
void local_add_field_nest(localizer *z, const nest *n);
const halo_exchanges *local_exchange_halos(localizer *z, int enter);

#endif
