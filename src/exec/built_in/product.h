/* A product or a sum of two strided arrays, and one call that computes it without a compiler. */
#ifndef EXEC_BUILT_IN_PRODUCT_H
#define EXEC_BUILT_IN_PRODUCT_H

#include "exec/built_in/lines.h"

enum { PRODUCT_MAX_LOOPS = 64 };
/* Plain loops run so many points of their innermost row for each point of their columns, and unroll so short a sum. */
enum { PLAIN_STRIP = 64, PLAIN_SHORT_SUM = 4 };
/* Of the partial sums that an element of an f32 result takes in a row; see kernel_widens_sum. */
enum { MAX_FLOAT_ADDITIONS = 128 };
enum { PRODUCT_RESULT, PRODUCT_FIRST, PRODUCT_SECOND };
enum { PLACE_ONE = -1, PLACE_TEMPORARY = -2 }; /* the constant 1, and the plan's own memory */

/* The strides are in real numbers. A loop along which the result stays the same is summed. */
typedef struct {
    int64_t extent, strides[BUILT_IN_ARRAYS];
} strided_loop;

typedef struct {
    int array;      /* of the run, or one of the two above */
    int64_t offset; /* in real numbers */
} array_place;

/* result = scale * (first * second), or with `adds` first + scale * second. */
typedef struct {
    dtype type;
    bool adds, accumulates;
    double scale;
    array_place places[BUILT_IN_ARRAYS];
    /* The strides from real parts to imaginary ones, of complex arrays; else 0. Only plain loops take those. */
    int64_t imaginary[BUILT_IN_ARRAYS];
    int loop_count;
    const strided_loop *loops;
    bool folds; /* its last loop is over the parts of a complex first factor; see kernel_plan's folds_rows */
} strided_product;

typedef struct {
    /* Its loops are in the order in which they run: those around the kernel, with the summed ones last, and then those
     * of each bundle. Plain loops have no batch. */
    strided_product product;
    int outer_count, counts[BUNDLE_COUNT];
    const built_in_kind *kind; /* NULL for plain loops */
    built_in_blocks blocks;
    /* Plain loops that write each complex x + iy of the first as the matrix (x, -y; y, x). The result's `imaginary` is
     * the stride between its rows, and the second's that between its columns. */
    bool expands;
    /* NULL, or what runs the line of plain loops. That is their last loop if it is summed, else their last column. */
    line_runner *lines;
    lines_kind lines_kind;
    bool is_abreast;
    double cycles; /* on one thread, as modelled */

    /* A long f32 sum is cut along this loop of the sum. Each slab is summed apart, and they are added in a tree. */
    int slab_loop;
    int64_t slab_extent; /* 0 if it is not */
} product_call;

static inline product_call product_faster_of(product_call one, product_call other)
{
    return other.cycles < one.cycles ? other : one;
}

/* Drops the loops of extent 1, and merges those that follow each other in every array. */
strided_product product_simplified(arena *a, const strided_product *p);
/* The fastest kind and order of loops for a simplified product. The cycles are infinite if it folds and no kind fits.
 */
product_call product_choose(arena *a, const strided_product *p, const vector_unit *unit);
product_call product_in_plain_loops(arena *a, const strided_product *p);
/* Those, with vectors along their lines if that is faster. */
product_call product_without_kernel(arena *a, const strided_product *p, const vector_unit *unit);

/* Sorts some of a product's loops, given by their numbers, from an array's longest stride to its shortest. */
void product_sort_loops(const strided_loop *loops, int array, int count, uint8_t *numbers);
double product_points(const strided_product *p);

/* What threads can share of plain loops: the points of their rows, or the pieces of their only line. */
int64_t product_plain_units(const product_call *call);
/* Runs a range of those. */
void product_run_plain(const product_call *call, char *const *starts, int64_t begin, int64_t end);

#endif
