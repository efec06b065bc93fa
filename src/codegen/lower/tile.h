/* A register tile in the making: its accumulators, and the values that they take in. */
#ifndef CODEGEN_LOWER_TILE_H
#define CODEGEN_LOWER_TILE_H

#include "codegen/lower/lowering.h"

enum { ANY_STEP = -1 };

/* One accumulator. */
typedef struct {
    int row, column, unroll;
} place;

typedef enum { STAGE_FAST, STAGE_CHECKED, STAGE_STORE, STAGE_EPILOGUE, STAGE_CLEAR } stage;

/* The variables that hold an operation at a place. */
typedef struct {
    form_value vector;
    form_value narrow; /* the same numbers in a narrower type, if they were read or computed in that */
    form_value square; /* of a transposed read, at its first row */
} held_value;

typedef struct {
    lowering *w;
    form_function *f;
    const kernel_plan *plan;
    const kernel_shape *shape;
    int rows, columns;                           /* of accumulators */
    int column_points, column_width, step_width; /* the widths are points in a vector along that bundle */
    condition_list skips;                        /* of rows */
    condition_list masks;                        /* the other constraints */
    condition_list tests;                        /* all that a fast step takes for granted */
    bool is_masked;                              /* see tile_size */
    bool is_rare;                                /* an edge that is not worth compiling an unrolled loop for */
    bool ignores_nan;                            /* see kernel_ignores_nan */
    bool probes;                                 /* see kernel_multiplies_padding */
    bool finishes;                               /* see kernel_finishes_in_registers */
    int chain; /* the steps after which the accumulators move on to their subtotals, or 0 */

    form_value runs, fresh;
    form_value last_lanes;    /* those of a masked tile's last vector that exist */
    form_value *accumulators; /* by the number of the place */
    form_value totals;        /* of vectors along the sum, once they are folded */

    form_value steps, k;  /* of the current run */
    int step;             /* the value of k, if the run is being written out; else ANY_STEP */
    form_value *pointers; /* of the run's reads in place, for each operand and place */
    form_value
        *walkers; /* NULL, or an operand's pointer that moves with the steps. Its `pointers` are then distances */

    stage stage;
    bool has_inner_rows;    /* this checked step has met all the tests that decide rows */
    bool has_whole_vectors; /* these stores have met the test that no column is short */
    held_value *held;       /* for each operation and place, in this stage */
} tile;

typedef struct {
    form_value whole;
    form_value others, last; /* whose product that is; `last` is NULL if there are not two factors */
} product;

/* tile_place.c: where each accumulator lies, and which of its lanes count. */

int tile_place_count(const tile *t);
place tile_place_at(const tile *t, int number);
int tile_place_number(const tile *t, place at);
int64_t tile_point_of(const tile *t, bundle_kind side, place at);
form_value tile_value_at(const tile *t, form_term term, place at);
/* The same, but a constant if it is that in all tiles of this size. The compiler then folds masks and choices. */
form_value tile_folded_value_at(const tile *t, form_term term, place at);
form_value tile_holds(const tile *t, const condition *c, place at);
/* At the start of a run: a pointer for each of its reads in place. Else the compiler finds them again at each step. */
void tile_declare_pointers(tile *t);
/* Goes on by so many points of the run. */
void tile_advance(const tile *t, int64_t points);
/* The address of the output's element, or of an operand's. */
form_value tile_address(const tile *t, int operand, place at);
/* The lanes of a place that lie within the bundles' extents; NULL if all do. */
form_value tile_lanes_in_range(const tile *t, place at);
form_value tile_lane_count(const tile *t, place at);
/* Whether a condition fails at this place in some tile of this size. Drops the side of it that does not. */
bool tile_may_fail(const tile *t, condition *c, place at);
/* Narrows a mask to the lanes that meet a condition. NULL stands for all of them. */
form_value tile_clipped(const tile *t, form_value mask, const condition *c, place at);
/* The least or greatest value that the batch, the rows and the columns of the tile add to a form. */
form_value tile_extreme(const tile *t, int form, bool greatest);

/* tile_value.c: the nest's expression. */

/* Forgets the variables made so far, whose scope or step has ended. */
void tile_begin_stage(tile *t, stage next);
bool tile_varies(const tile *t, int o, bundle_kind kind);
/* The variable that holds an operation at a place. Places that differ only in bundles which it ignores share one. */
form_value tile_evaluate(tile *t, int o, place at);
product tile_product(tile *t, const factor_list *factors, place at);

/* tile_sum.c: brings one block of the sum into the accumulators. */
void tile_sum(tile *t);

/* tile_store.c */

/* Whether all of the tile, or some of it, meets the limits on stores. */
form_value tile_is_stored(const tile *t, bool all);
/* Leaves the tile's function, whose results are stored. */
void tile_return(const tile *t);
/* The result of the tile's own steps at a place. */
form_value tile_sum_at(tile *t, place at);
void tile_prefetch_output(const tile *t);
/* Stores the accumulators, or in STAGE_EPILOGUE what the epilogue makes of the sums, or in STAGE_CLEAR the
 * identity. */
void tile_store(tile *t, stage which);

#endif
