/* What the files that lower one statement for a block of threads share. */
#ifndef CODEGEN_DEVICE_BLOCK_H
#define CODEGEN_DEVICE_BLOCK_H

#include "codegen/lower/common.h"
#include "tiler/device/staged_tile.h"

/* A buffer holds one tile of its array, so an element is at its offset less the `corner`'s. */
typedef struct {
    form_value pointer, corner;
} block_array;

/* A point of a bundle. One past the bundle's end is not valid, and has the values of an earlier one, so that reads
 * need no test. */
typedef struct {
    form_value valid, number;
    form_value *forms; /* what it adds to each */
} block_point;

/* A point of the nest: for each bundle, one of the thread's. */
typedef struct {
    int along[BUNDLE_COUNT];
} block_place;

typedef struct {
    arena *arena;
    form_function *f;
    const kernel_plan *kernel;
    const kernel_shape *shape;
    block_plan plan;
    form_type scalar;

    /* From the kernel around the statement. */
    block_array *arrays;                /* by reference */
    form_value thread, room, workspace; /* the room is in shared memory */
    form_value box[2 * NEST_MAX_LOOPS]; /* its origins, then its extents */
    form_value overwrites, completes;   /* as in a leaf_function */

    /* In a tile. */
    form_value *origin;                /* what the box's origin adds to each form */
    form_value first[BUNDLE_COUNT];    /* the number of the tile's first point; along the sum, of the stage's */
    form_value lane[BUNDLE_COUNT];     /* the thread's number along each bundle */
    form_value split;                  /* the block's share of the sum */
    block_point *points[BUNDLE_COUNT]; /* the thread's; along the sum, those of one run */
    form_value step, turn;             /* in the stage; and which of the staged tiles has it */
    form_value *held;                  /* the values of operations so far, by place */
    form_value *finished;              /* in an epilogue: the result at each place */
} block_lowering;

/* points.c */

/* The point of this number in its bundle, and the `count` - 1 after it, which lie in one run of the innermost loop. */
void block_locate(const block_lowering *w, bundle_kind kind, form_value number, int count, block_point *points);
/* Likewise, of this number within the tile, or the stage. */
void block_locate_in_tile(const block_lowering *w, bundle_kind kind, form_value within, int count, block_point *points);
/* Within the tile, or the stage, the thread's run of this number starts here. */
form_value block_run_start(const block_lowering *w, bundle_kind kind, form_value run);
/* Gives the thread its points along a bundle: so many runs, from this one on. */
void block_take_points(block_lowering *w, bundle_kind kind, form_value first_run, int runs);
form_value block_value_at(const block_lowering *w, form_term term, block_place at);
form_value block_holds(const block_lowering *w, const condition_list *list, block_place at);
/* False only if a condition fails all over the tile, in the stages from `first` to before `end`. */
form_value block_may_hold(const block_lowering *w, const condition_list *list, form_value first, form_value end);

static inline int block_place_count(const block_lowering *w)
{
    return block_accumulators(&w->plan) * w->plan.run[BUNDLE_SUM];
}

/* The places of a register tile come first, row by row, and then again for each further step of a run. */
static inline block_place block_place_at(const block_lowering *w, int number)
{
    const int rows = w->plan.points[BUNDLE_ROW], columns = w->plan.points[BUNDLE_COLUMN];
    return (block_place){{0, number / columns % rows, number % columns, number / columns / rows}};
}

static inline int block_place_number(const block_lowering *w, block_place at)
{
    const int row = at.along[BUNDLE_SUM] * w->plan.points[BUNDLE_ROW] + at.along[BUNDLE_ROW];
    return row * w->plan.points[BUNDLE_COLUMN] + at.along[BUNDLE_COLUMN];
}

/* values.c */

/* So many elements from this one on, as they are stored: a scalar or a vector. */
form_value block_run_at(form_value address, int width);
/* `width` elements from this one on, in the type computed in. Where `inside` fails they are not read, and are `fill`.
 */
void block_load(const block_lowering *w, form_value address, int width, form_value inside, double fill,
                form_value *elements);
void block_store(form_value address, int width, const form_value *elements);
form_value block_address(const block_lowering *w, int operand, block_place at);
/* Of an element of an operand's staged tile, in the tile of this turn. */
form_value block_staged_address(const block_lowering *w, const staged_tile *t, form_value turn, form_value major,
                                form_value minor);
/* Forgets the values so far, as is needed when the points change or a scope ends. */
void block_start_values(block_lowering *w);
form_value block_evaluate(block_lowering *w, int o, block_place at);
/* That of the list's operations, as two factors of which the second may be NULL. */
void block_product(block_lowering *w, const factor_list *factors, block_place at, form_value two[2]);

/* sum.c and store.c */

/* Runs the tile of this number, and stores it. */
void block_lower_tile(block_lowering *w, form_value tile);
/* Likewise, with the parts of a split sum for its terms. */
void block_lower_parts(block_lowering *w, form_value tile);
/* Whether the place is one of the output's, and this thread the one that stores it. */
form_value block_is_valid(const block_lowering *w, block_place at);
/* In the workspace, of the sum's part of this number. */
form_value block_part_address(const block_lowering *w, form_value part, block_place at);
/* How many of a thread's places lie side by side there. */
int block_part_width(const block_lowering *w);
/* From the totals of the thread's register tile to the output, or if the sum is split to the workspace. */
void block_finish(block_lowering *w, const form_value *totals);

#endif
