/* C's integer expressions as functions of the loops' counters. isl takes the cases of `?:` and the quotients. */
#ifndef CFRONT_SCOP_INDEX_H
#define CFRONT_SCOP_INDEX_H

#include "cfront/scop/scop.h"
#include "hbl/program/frame.h"

typedef struct {
    const scop *scop;
    const c_loop *loop; /* the innermost around the expression, or NULL */
    isl_set *where;     /* the points at which it is evaluated; NULL takes unsigned arithmetic for exact */
} c_place;

/* Each gives NULL if the expression depends on data, is not affine, or would wrap around. */
isl_pw_aff *c_index(c_place at, const c_node *n);
/* The same, but NULL if the number wraps around. Sums and products wrap back; a comparison or a quotient does not. */
isl_pw_aff *c_exact_index(c_place at, const c_node *n);
isl_set *c_condition(c_place at, const c_node *n);
/* False unless it is the same number everywhere. Its sizes are pinned. */
bool c_index_constant(const scop *s, const c_node *n, int64_t *number);

/* Takes the function. False unless it is one affine form wherever it is defined. */
bool c_affine_of(isl_pw_aff *function, affine *form);
/* A form of the counters and the scop's symbols. */
isl_aff *c_form_to_isl(const scop *s, int dimensions, const affine *form);

#endif
