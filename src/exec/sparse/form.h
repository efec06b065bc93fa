/* How a nest with sparse arrays runs, as far as that does not depend on the patterns. Its loops are listed or dense. A
 * list has the values of the former at each point of the domain, in groups that write one part of the result, and the
 * dense loops run at each point. A contraction of two patterns has two lists, so that its products are never listed. */
#ifndef EXEC_SPARSE_FORM_H
#define EXEC_SPARSE_FORM_H

#include "loopnest/arithmetic.h"
#include "loopnest/support.h"

typedef enum {
    OPERAND_UNREAD,
    OPERAND_DENSE,
    OPERAND_LISTED,   /* its one value for each point is in the order of the list */
    OPERAND_INDEXED,  /* each point has the number of an entry */
    OPERAND_OPTIONAL, /* or has none */
} operand_kind;

typedef struct {
    operand_kind kind;
    bool inner;    /* it goes by the inner list */
    affine offset; /* in a dense array, or in an entry's block */
    int64_t width; /* of that block */
} sparse_operand;

typedef struct sparse_form {
    const nest *nest;
    nest_support support;
    const padded_factors *padded; /* for each operation of its tape */
    /* Else it gives a sparse result the elements of a dense array that are not 0, or no entries at all. */
    bool has_kernel;
    loop_set listed;
    const support *outer, *inner; /* the domains of the lists; the inner is NULL if there is one list */
    bool injective;               /* each point is a group */
    uint32_t key_axes;            /* of the result; each other axis has a dense loop to itself */
    loop_set written, summed;     /* the dense loops */
    int64_t group_elements;       /* that the written loops reach */
    bool covers;                  /* they reach all of the other axes */
    /* With two lists and an f32 sum: a group with more outer points than this keeps its totals in double. Else 0. */
    int64_t longest_chain;
    sparse_operand *operands; /* by reference; the result's offset has only the written loops */
} sparse_form;

/* A sparse result's base has the same sparse axes, and a dense one's is dense. */
const sparse_form *sparse_form_of(arena *a, const nest *n);
/* The distance in elements along an axis: of a dense array, or within an entry's block. */
int64_t sparse_stride(const array *of, int axis);

/* What a kernel is given, as its workspace. Its arrays are the values of the sparse ones. It computes `count` groups,
 * from `first`; the k-th has the points from start[k] to before start[k + 1], and lies at target[first + k], or without
 * targets at (first + k) * stride. With `fresh`, it replaces what is there. With a spill, it goes there, row-major.
 * Lists of entries are NULL for 0, 1, 2, ... With two lists, outer point p has the inner ones from begin[p] to before
 * end[p]. Each adds to the element at column_target[q], if the result is dense. Otherwise group g has the entries from
 * row_start[g], whose columns are row_column, and `slot` is room to find them by column[q]. If some group is longer
 * than the form's longest chain, the spill is a zeroed sparse_total for each column and written point. */
typedef struct {
    int64_t first, count, stride, fresh;
    const uint32_t *start;
    const int64_t *target;
    void *spill;
    const uint32_t *const *coordinates, *const *entries;
    const uint32_t *begin, *end, *column, *row_start, *row_column;
    const int64_t *column_target;
    uint32_t *slot;
} sparse_walk;

/* An element's sum so far, if `group` is one more than the current group's number. code.c has the same record. */
typedef struct {
    int64_t group;
    double sum;
} sparse_total;

#endif
