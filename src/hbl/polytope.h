/* The weights s, one for each reference as written and each from 0 to 1, with rank H <= sum_j s_j rank phi_j(H) for
 * every subgroup H. Extents play no part. */
#ifndef HBL_POLYTOPE_H
#define HBL_POLYTOPE_H

#include "hbl/exponent.h"

typedef struct {
    const int64_t *coefficients; /* one for each reference; with at_least, they have no common factor */
    int64_t at_least;
    hbl_subgroup subgroup; /* one that gives this inequality; its weight is unused */
} hbl_facet;

/* Empty, with no facets and no vertices, if some direction changes no subscript. */
typedef struct {
    int facet_count;
    const hbl_facet *facets; /* the faces of the unit box are left out */
    int vertex_count;
    const fraction *const *vertices; /* in lexicographic order; each is proved, so the facets are complete */
} hbl_polytope;

/* Fails, as unsupported, if the polytope is too large to list and prove. */
bool hbl_polytope_of(arena *a, const nest *n, hbl_polytope *polytope, hbltile_diag *diag);

typedef struct {
    bool member;
    hbl_subgroup violated; /* of a point that is no member; otherwise its rank is 0 */
    bool has_constant;     /* the inequality over the reals holds with a finite constant */
    double constant;       /* the least one */
} hbl_membership;

/* Fails if the weights are not one for each reference, from 0 to 1, or if the question is too large to settle. */
bool hbl_membership_of(arena *a, const nest *n, const fraction *weights, int weight_count, hbl_membership *answer,
                       hbltile_diag *diag);

#endif
