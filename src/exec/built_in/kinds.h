/* The size-generic kernels that are built with the library, so that common statements wait for no compiler.
 *
 * Each computes `result += scale * (first * second)`, or `first + scale * second`, on any strides that fit its kind. A
 * statement with one read has a constant 1 for the second. */
#ifndef EXEC_BUILT_IN_KINDS_H
#define EXEC_BUILT_IN_KINDS_H

#include "tiler/kernel/kernel_plan.h"

enum { BUILT_IN_KINDS = 21, BUILT_IN_ARRAYS = 3 /* the result and the two reads; the scale comes after them */ };

/* How an array may change along a bundle: not at all, with any strides, or with a stride of 1, or of 0, along its
 * innermost loop and any along the others. */
enum { ALONG_NOTHING = '-', ALONG_ANY = '*', ALONG_ONE = '1', ALONG_ZERO = '0' };

typedef struct {
    const char *name;
    const char *along[BUILT_IN_ARRAYS]; /* for each array, one of those for each bundle */
    int rows[2], columns[2]; /* of the register tile, with 16 registers and with 32; columns may be vectors */
    bool runs_on;            /* the columns may; the rows always do, unless a read is transposed */
    bool packs_rows, packs_columns, along_sum, adds;
    bool folds;        /* see kernel_plan's folds_rows */
    bool batch_inside; /* of the cache blocks, whose tables then serve the whole batch */
} built_in_kind;

/* A kind's register tile and cache block, on one vector unit. */
typedef struct {
    int rows, columns; /* the latter are vectors, unless those lie along the sum */
    int64_t row_tiles, column_tiles;
    int64_t run_steps, runs; /* of the sum */
} built_in_blocks;

extern const built_in_kind built_in_kinds[BUILT_IN_KINDS];

/* The kernel's loops are those of each bundle in turn, the outermost first. */
static inline int built_in_loop_count(const built_in_kind *kind, bundle_kind b)
{
    static const int counts[BUNDLE_COUNT] = {2, 4, 4, 3};
    return kind->along[b == BUNDLE_SUM][b] == ALONG_NOTHING ? 0 : counts[b];
}

/* Whether the call gives an array's stride along the loop at this place in a bundle. The call's strides are those of
 * each array in turn, in the order of the loops. */
static inline bool built_in_takes_stride(const built_in_kind *kind, int array, bundle_kind b, int place)
{
    const char along = kind->along[array][b];
    return along == ALONG_ANY || (along != ALONG_NOTHING && place < built_in_loop_count(kind, b) - 1);
}

/* For a kind that packs, these are the limits of its open blocks. */
built_in_blocks built_in_blocks_of(const built_in_kind *kind, const vector_unit *unit, int lanes);
/* Narrows those for columns of so many vectors, and a sum whose innermost loop has `run` steps and is run `runs` times.
 */
void built_in_fit_blocks(built_in_blocks *b, const built_in_kind *kind, int lanes, int element_bytes, double vectors,
                         int64_t run, double runs);
/* The plan that the kernel is built from. */
const kernel_plan *built_in_model_plan(arena *a, const built_in_kind *kind, dtype type, const machine *m);

#endif
