/* Where a nest with sparse arrays can be other than 0, in terms of their patterns. An entry that is not stored is an
 * exact zero: its product with anything, and its quotient by anything, is 0. */
#ifndef LOOPNEST_SUPPORT_H
#define LOOPNEST_SUPPORT_H

#include "loopnest/tape.h"

typedef enum { SUPPORT_ENTRIES, SUPPORT_BOTH, SUPPORT_EITHER } support_kind;

/* A set of a nest's points. NULL stands for all of them. */
typedef struct support {
    support_kind kind;
    int reference; /* the points at which it names a stored entry */
    const struct support *parts[2];
    loop_set loops; /* on which membership depends */
    double share;   /* of the box, expected if the patterns are independent */
} support;

typedef struct {
    tape tape;
    const support **guards; /* by operation: NULL, or the set outside which it is 0 whatever its operands are */
    const support *varying; /* NULL, or the set outside which the body is `rest` */
    double rest;
    const support *domain; /* the points that must be visited */
} nest_support;

nest_support support_of_nest(arena *a, const nest *n);
/* NULL if the reference's array is dense. */
const support *support_of_reference(arena *a, const nest *n, int r);
const support *support_both(arena *a, const nest *n, const support *s, const support *t);
/* Whether it is proved that each point of `s` is in `t`. */
bool support_implies(const nest *n, const support *s, const support *t);
/* Lists the sets whose intersection it is, and gives their number: at most SUPPORT_MAX_FACTORS. */
enum { SUPPORT_MAX_FACTORS = 64 };
int support_factors(const support *s, const support **factors);

/* Whether the read is sparse along some loop on which the domain does not depend. */
bool support_misses(const support *domain, const reference *read);
/* How many of the cells so many points are expected to reach, if each falls anywhere. */
double support_cells_reached(double points, double cells);
/* A sum that is expected to reach more than this share of an array is better dense. */
#define SUPPORT_FULL_SHARE 0.25

/* Whether it has a sparse array or a `stored` condition. */
bool nest_is_sparse(const nest *n);
/* The expected number of points that are visited, leaving affine conditions aside. */
double nest_expected_points(arena *a, const nest *n);
/* Whether it only copies an array to one of the same shape. */
bool nest_is_whole_copy(const nest *n);
/* Whether it is such a copy, of a dense array to a new sparse one. That gets the elements which are not 0. */
bool nest_drops_zeros(const nest *n);
double loops_extent(loop_set loops, const nest *n);
/* The loops in the subscripts of the sparse axes. */
loop_set reference_sparse_loops(const reference *r);
/* Limits a draft to the points at which the reference names a stored entry. In a dense array, all are. */
void draft_require_stored(arena *a, nest *draft, reference r);

/* The product of the extents of these axes. */
double array_extent_of(const array *of, uint32_t axes);
uint32_t array_all_axes(const array *of);
/* The expected share of its elements that is stored. */
double array_density(const array *of);
/* Those of its values and their coordinates, over those that it would take if it were dense. */
double array_share_of_bytes(const array *of);
double array_expected_bytes(const array *of);
/* Makes every axis sparse. Without a count of entries, which is then negative, one is guessed. */
void array_make_sparse(array *of, double entries);
/* Whether all its values have the storage that it has. */
bool array_binds_storage(const array *of);
/* For a new array that was copied from another. */
void array_forget_storage(array *of);

#endif
