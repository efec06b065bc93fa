/* Nests for the analyses, which read only subscripts, shapes and domains, and the plain enumeration of their points. */
#ifndef SUPPORT_AFFINE_NEST_H
#define SUPPORT_AFFINE_NEST_H

#include "loopnest/nest.h"

/* The first statement of a program in f64. An index that nothing sizes has extent 100. */
const nest *support_nest(arena *a, const char *source);

typedef struct { /* NOLINT(clang-analyzer-optin.performance.Padding): the order is for the reader */
    int loops, references;
    int64_t max_extent, max_coefficient;
    int max_rank;
    double density; /* of coefficients that are not 0 */
    bool irregular; /* some have constraints, padding, mixed types, or an array that is used twice */
} affine_recipe;

/* It has no body. */
nest *support_affine_nest(arena *a, uint64_t seed, affine_recipe recipe);

/* The points of the domain, in the order of the loops; returns their number. */
int support_domain_points(arena *a, const nest *n, const int64_t ***points);
/* The row-major place of the element that a reference reaches, or -1 in the padding. */
int64_t support_element(const nest *n, int r, const int64_t *point);

#endif
