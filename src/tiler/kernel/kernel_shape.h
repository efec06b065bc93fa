/* A nest in gather form as a kernel sees it: flat buffers, addressed and guarded by a few linear forms of its loops. */
#ifndef TILER_KERNEL_KERNEL_SHAPE_H
#define TILER_KERNEL_KERNEL_SHAPE_H

#include "loopnest/arithmetic.h"
#include "tiler/kernel/tiling.h"
#include "tiler/occupancy.h"

#define NO_LIMIT (INT64_C(1) << 60)

typedef struct {
    int form;
    int64_t constant;
    const int64_t *strides; /* NULL, or how many times it also adds each of the call's strides */
} form_term;

/* low <= form <= high. A side that cannot fail is at NO_LIMIT. */
typedef struct {
    int form;
    int64_t low, high;
    double failing; /* an estimate of the share of points */
} condition;

typedef struct {
    int count;
    condition *items;
} condition_list;

typedef struct {
    int buffer; /* the first reference to the same value */
    dtype type;
    form_term offset;
    condition_list guards; /* all hold where the element is inside its array */
    double pad;
    bool absorbs; /* a factor of the summand that is 0 outside, so that such points add nothing */
} kernel_operand;

typedef struct {
    int count;
    int *operations;
} factor_list;

/* A product in small groups, such as Y[g,k] = X[g,c] * W[c,g,k], fills a vector with several groups if g and k merge.
 * X then moves with the merged loop, a whole group at a time. Its vector is loaded as it lies, and lane c of each group
 * is spread over that group's lanes. */
typedef struct {
    int width;  /* of a group; 0 if nothing is spread */
    int loop;   /* the merged one, along which the vectors must lie */
    int form;   /* of the operand's offset, without c */
    int within; /* the form that is c */
    const struct kernel_shape *unspread;
} spread_operand;

/* A product of integers of up to 16 bits takes two steps of a summed loop at once. Each lane of 32 bits holds an
 * operand's elements for both, and one instruction multiplies two such pairs and adds the products. */
typedef struct {
    int loop;                            /* which has half its extent, and twice its coefficients */
    const struct kernel_shape *unpaired; /* NULL if no loop is paired */
} paired_loop;

typedef struct kernel_shape {
    const nest *whole;
    const tiling *tiling;
    const nest *nest;         /* the greatest extents of the boxes: a plan is made for those */
    loop_set whole_sum_loops; /* those of the box, and those that only outer loops run through */
    dtype type;
    bool is_mixed_map; /* of floats, and computed in double: it has as many lanes as a vector has floats */
    /* Loops that are contiguous in every form are merged into the inner one, which leaves the outer an extent of 1. */
    int64_t extent[NEST_MAX_LOOPS];
    affine along[NEST_MAX_LOOPS];        /* a merged loop's value */
    extent_list extents[NEST_MAX_LOOPS]; /* over all boxes */
    int outermost[NEST_MAX_LOOPS];       /* of the loops that a merged one joins; only its extent may vary */
    loop_set output_loops, sum_loops;    /* of extents above 1 */
    int form_count;
    affine *forms;
    /* In a size-generic kernel those are only typical. A form's true value is its first part, plus each further part
     * times one of the call's strides. See kernel_form_parts. */
    int stride_count;
    affine *form_parts;
    int operand_count;
    int epilogue_operand_count; /* more operands, which only the epilogue reads */
    kernel_operand *operands;   /* the output, then each distinct read */
    int *operand_reference;
    condition_list constraints; /* that the steps of the sum must meet */
    /* A nest with a `where` has limits, by which its kernel skips tiles. Each is also a constraint or, if it lacks the
     * summed loops, among those that only the stores must meet. */
    condition_list limits, stored;
    limit_share *limit_shares;
    bool clears; /* the elements that fail those get the identity; else they are left alone */
    tape body;
    int *operand_of;              /* for each read on the tape */
    const padded_factors *padded; /* for each operation on the tape */
    form_term *index_of;          /* for each index on the tape */
    /* The body is the product of both lists, negated or not. The scales are the same all along a sum, and multiply it.
     */
    factor_list factors, scales;
    bool negated;
    bool ends_in_series; /* its epilogue has one, which needs the registers that the sums are in */
    bool covers;         /* each part of a split sum writes every element of the output */
    spread_operand spread;
    paired_loop pairs;
    int panels; /* 0, or in a product of two reads the operand that lies in panels */
    int zeros;  /* 0, or the other, if the steps at which it is 0 are worth leaving out and add nothing */
} kernel_shape;

/* `limited` makes limits of the piece's constraints. */
const kernel_shape *kernel_shape_make(arena *a, const nest *piece, bool limited);
const kernel_shape *kernel_shape_of_leaf(arena *a, const nest *piece, const tiling *boxes, bool limited);

/* The same kernel with an operand spread over vectors of so many lanes, or NULL if it has none that could be. */
const kernel_shape *kernel_shape_spread(arena *a, const kernel_shape *plain, int lanes);

/* The same kernel with a paired loop, if it can have one; else itself. */
const kernel_shape *kernel_shape_paired(arena *a, const kernel_shape *plain);

/* How far the second element of an operand's pair lies from the first. */
static inline int64_t kernel_pair_distance(const kernel_shape *s, const kernel_operand *o)
{
    return s->forms[o->offset.form].coefficient[s->pairs.loop] / 2;
}

/* Whether lanes that lie this far apart in the operand are one run of memory. */
static inline bool kernel_is_contiguous(const kernel_shape *s, const kernel_operand *o, int64_t stride)
{
    return stride == (s->pairs.unpaired && kernel_pair_distance(s, o) == 1 ? 2 : 1);
}

static inline bool kernel_spreads(const kernel_shape *s, int operand)
{
    return s->spread.width && s->operands[operand].offset.form == s->spread.form;
}

static inline const affine *kernel_form_parts(const kernel_shape *s, int form)
{
    return s->form_parts + (size_t)form * (size_t)(1 + s->stride_count);
}

/* Whether the form's coefficient of this loop comes with the call. The typical one is then not -1, 0 or 1. */
bool kernel_coefficient_is_open(const kernel_shape *s, int form, int l);

/* Adds a condition, or narrows the one on the same form. */
void condition_list_add(arena *a, condition_list *list, condition added);

#endif
