/* The loops of a schedule that lie around its leaves, on any target. */
#ifndef CODEGEN_LOWER_SLABS_H
#define CODEGEN_LOWER_SLABS_H

#include "codegen/lower/common.h"

/* Where the loops so far have got to. */
typedef struct {
    int depth;
    form_value moved;                                             /* NULL, or see leaf_function */
    form_value begin[NEST_MAX_LOOPS], end[NEST_MAX_LOOPS];        /* of each index's slab; NULL while it is whole */
    form_value is_first[NEST_MAX_LOOPS], is_last[NEST_MAX_LOOPS]; /* of this thread's slabs of it */
} slabs;

/* How many slabs a loop has, if it is the outermost along its index. */
int64_t slabs_of(const schedule *node, const schedule_loop *l);
/* Enters such a loop's slab of this number. */
void slabs_enter(const schedule *node, const schedule_loop *l, form_value number, form_value is_first,
                 form_value is_last, slabs *at);
/* Opens a loop through all of them. */
void slabs_open_loop(form_function *f, const schedule *node, const schedule_loop *l, slabs *at);

/* The leaf's box: its origins, and then its extents. */
void slabs_box(form_function *f, const schedule *leaf, const slabs *at, form_value *numbers);
/* A table of those numbers for each box of a gather form. */
form_value slabs_listed_boxes(form_function *f, const kernel_shape *s);
/* Whether the box has the first terms of its elements; and the last. */
form_value slabs_start_sum(form_function *f, const schedule *leaf, const slabs *at);
form_value slabs_end_sum(form_function *f, const schedule *leaf, const slabs *at);

#endif
