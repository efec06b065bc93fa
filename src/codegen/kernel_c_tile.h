/* A register tile in the writing: its accumulators, and the values that they take in. */
#ifndef CODEGEN_KERNEL_C_TILE_H
#define CODEGEN_KERNEL_C_TILE_H

#include "codegen/kernel_c_writer.h"

enum { ANY_STEP = -1 };

/* One accumulator. */
typedef struct {
    int row, column, unroll;
} place;

typedef enum { STAGE_FAST, STAGE_CHECKED, STAGE_STORE, STAGE_EPILOGUE, STAGE_CLEAR } stage;

typedef struct {
    const kernel_writer *w;
    const kernel_plan *plan;
    text *out;
    int rows, columns;                           /* of accumulators */
    int column_points, column_width, step_width; /* the widths are points in a vector along that bundle */
    condition_list skips;                        /* of rows */
    condition_list masks;                        /* the other constraints */
    condition_list tests;                        /* all that a fast step takes for granted */
    bool is_masked;     /* `last_lanes` are those of its last vector that exist; see tile_size */
    bool is_rare;       /* an edge that is not worth compiling an unrolled loop for */
    bool ignores_nan;   /* see kernel_ignores_nan */
    bool probes;        /* see kernel_multiplies_padding */
    bool masks_padding; /* it runs in the place of a tile that did so and met a NaN */
    int chain;          /* the steps after which the accumulators move on to `subtotals`, or 0 */
    int step;           /* of the run, if that is being written out; else ANY_STEP */
    stage stage;
    bool *written; /* for each operation and place, in this stage */
} tile;

typedef struct {
    const char *whole;
    const char *others, *last; /* whose product that is; `last` is NULL if there are not two factors */
} product;

int tile_place_count(const tile *t);
place tile_place_at(const tile *t, int number);
const char *tile_accumulator(const tile *t, place at);
/* Forgets the variables written so far, whose scope has ended. */
void tile_begin_stage(tile *t, stage next);
int64_t tile_point_of(const tile *t, bundle_kind side, place at);
const char *tile_value_at(const tile *t, form_term term, place at);
/* At the start of a run: a pointer for each of its reads in place. Else the compiler finds them again at each step. */
void tile_declare_pointers(const tile *t);
/* The address of the output's element, or of an operand's. */
const char *tile_address(const tile *t, int operand, place at);
/* The lanes of a place that lie within the bundles' extents; NULL if all do. */
const char *tile_lanes_in_range(const tile *t, place at);
const char *tile_lane_count(const tile *t, place at);
/* Whether a condition fails at this place in some tile of this size. Drops the side of it that does not. */
bool tile_may_fail(const tile *t, condition *c, place at);
/* Narrows a span of lanes to those that meet a condition. NULL stands for all of them. */
const char *tile_clipped(const tile *t, const char *span, const condition *c, place at);

bool tile_varies(const tile *t, int o, bundle_kind kind);
/* The variable that holds an operation at a place. Places that differ only in bundles which it ignores share one. */
const char *tile_evaluate(tile *t, int o, place at);
product tile_product(tile *t, const factor_list *factors, place at);
const char *tile_reduced(const tile *t, const char *left, const char *right);

/* The C for whether all of the tile, or some of it, meets the limits on stores. */
const char *tile_is_stored(const tile *t, bool all);
/* The least or greatest value that the rows and columns of the tile add to a form. */
const char *tile_extreme(const tile *t, int form, bool greatest);

/* Leaves the tile's function, whose results are stored. */
void tile_return(const tile *t);
void tile_prefetch_output(const tile *t);
/* Stores the accumulators, or in STAGE_EPILOGUE what the epilogue makes of the stored sums, or in STAGE_CLEAR the
 * identity. */
void tile_store(tile *t, stage which);

#endif
