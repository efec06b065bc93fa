/* The inner loops of a CP decomposition, which all work on rows of `width` doubles, one for each component and zeros
 * after those. They are compiled for each vector unit, so they serve any rank at once and need no compiler. On x86 they
 * count subnormal numbers as 0: factors decay to those, which are a hundred times slower. */
#ifndef DECOMPOSE_MTTKRP_ROW_KERNELS_H
#define DECOMPOSE_MTTKRP_ROW_KERNELS_H

#include "machine/machine.h"

enum { ROW_BLOCK = 32, ROW_PANEL_VECTORS = 4 /* the most that one walk over a tree holds in registers */ };

typedef struct {
    const int32_t *index;
    const double *rows;
} row_operand;

/* The rows that multiply each fibre, or each entry. The first `far_count` are prefetched. */
typedef struct {
    int count, far_count;
    const row_operand *operands;
} row_product;

typedef enum {
    WALK_STORE_FIBRES, /* targets ascend, so each is summed in registers and stored once */
    WALK_ADD_FIBRES,
    WALK_ADD_ENTRIES
} walk_kind;

/* result[target] = the sum over fibres and their entries of upper * value * lower. */
typedef struct {
    walk_kind kind;
    int64_t width, fibre_count, entry_count;
    const int64_t *starts;
    const double *values; /* NULL for ones */
    row_product upper, lower;
    const int32_t *targets; /* of each fibre, or each entry; NULL for a row a fibre */
    bool far_targets;
} tree_walk;

/* Some consecutive entries of a walk. */
typedef struct {
    int64_t fibre, first, end; /* the first entry lies in this fibre */
    double *result;
    double *carry; /* if not NULL, the first row that is stored goes here instead */
} walk_stretch;

/* Takes the place of a solve where rows may not be negative. It starts from `previous`, and the right side is the row
 * with its addends. Each column of those two is first multiplied by its scale. */
typedef struct {
    const double *previous, *previous_scales, *right_scales;
    int passes;
} row_descent;

/* Rows become (rows + addends) * matrices, or with a descent the non-negative x for which x * matrices is near that. */
typedef struct {
    int rank;
    int64_t width;
    double *rows;
    int addend_count;
    const double *addends;
    int64_t addend_stride;
    int matrix_count; /* up to 2, each `width` rows */
    const double *matrices;
    const row_descent *descent;
} row_update;

/* c[i] = the sum over k of a[i, k] * b[k], where b and c are rows and a is a matrix with rows `stride` apart. With
 * `transposed`, it is a[k, i], and the sum is added. The count of i is rounded up to whole tiles, which ROW_BLOCK more
 * rows of a and c leave room for. With `upper`, only the upper triangle of c is sure to be computed. */
typedef struct {
    double *c;
    const double *a, *b;
    int64_t count, steps, stride, width;
    bool transposed, upper;
} row_matrix_product;

/* Consecutive rows. */
typedef struct {
    double *data;
    int64_t count, width;
} row_list;

typedef struct {
    int lanes;
    void (*walk)(const tree_walk *walk, const walk_stretch *stretch);
    /* `sums` has width + 1 rows. The new rows' Gram matrix is added to the upper triangle of the first `width`, and
     * their products with the rows before the multiplication to the last. `scratch` holds 3 * ROW_BLOCK rows. */
    void (*update)(const row_update *update, int64_t first, int64_t end, double *sums, double *scratch);
    /* For the Cholesky factor L of a symmetric matrix, which is spoilt, gives the inverse of L. False at a pivot that
     * is not above `least`. */
    bool (*invert_factor)(double *matrix, double *inverse, int rank, int64_t width, double least);
    void (*multiply)(const row_matrix_product *product);
    /* Coordinate descent for each row x, over x >= 0. Its gradient is x * matrix less a constant, and is kept so. */
    void (*descend)(row_list x, double *gradients, const double *matrix, int rank, int passes);
    /* Each row becomes the product's for one entry, from `first` on: a row of the Khatri-Rao product. */
    void (*gather)(row_list rows, const row_product *product, int64_t first);
    /* Of each row with x. */
    void (*dots)(row_list rows, const double *x, double *products);
    /* Adds each row times its weight to `sum`. */
    void (*combine)(row_list rows, const double *weights, double *sum);
    /* Each row times its weight. */
    void (*scale)(row_list rows, const double *weights, double *scaled);
} row_kernels;

/* The widest that the machine has and the rank fills. Rows are aligned to its vectors. */
const row_kernels *row_kernels_for(const machine *m, int rank);
int64_t row_kernels_width(const row_kernels *kernels, int rank);

extern const row_kernels row_kernels_baseline, row_kernels_avx2, row_kernels_avx512;

#endif
