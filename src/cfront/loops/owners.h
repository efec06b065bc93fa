/* The owner-computes rule: a run belongs to the element that it writes, or to that which its scalar goes into. */
#ifndef CFRONT_LOOPS_OWNERS_H
#define CFRONT_LOOPS_OWNERS_H

#include "cfront/loops/order.h"

typedef struct {
    const item_order *order;
    int rank;                    /* only so many subscripts count: 1 for rows, 2 for elements */
    const affine **of_statement; /* `rank` forms of its counters */
    const affine **of_web;       /* likewise, for the web of a scalar that the statements write */
    bool *is_private;            /* for each variable: it is such a scalar */
} c_owners;

/* With rank 1, a scalar that lives for a pass of the outermost loop belongs to the row with that loop's index. False if
 * a run has no owner or several, or if a scalar outlives the loops. */
bool c_owners_of(const c_tile_request *request, const c_partial_order *units, int rank, c_owners *owners);
/* Whether the access is to a scalar, row or element of its statement's owner. */
bool c_is_own(const c_owners *owners, const c_access *x);
/* From the statement's runs to their owners. */
isl_map *c_owner_map(const c_owners *owners, int statement);

/* Takes the set, and gives its points with side * name <= form < side * (name + 1), where `name` is a parameter. */
isl_set *c_within_slab(const scop *s, isl_set *points, const affine *form, const char *name, int64_t side);
/* Takes the set, which has one dimension. False if it has gaps; the caller frees both ends either way. */
bool c_ends_of(isl_set *values, isl_pw_aff **first, isl_pw_aff **last);
/* These take their arguments, and are false if isl fails. */
bool c_is_empty(isl_set *set);
bool c_has_no_pairs(isl_map *map);
/* From the runs of `x` to the later runs of `y` that reach the same element. */
isl_map *c_meetings(const scop *s, const c_access *x, const c_access *y);
/* Whether the statement reads this element whatever the data. */
bool c_is_surely_read(const scop *s, const c_access *x);

#endif
