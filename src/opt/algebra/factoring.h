/* Common factors: A*B + A*C = A*(B + C), where A has the same axes of the result, and sums, in each term. */
#ifndef OPT_ALGEBRA_FACTORING_H
#define OPT_ALGEBRA_FACTORING_H

#include "opt/algebra/term.h"

/* A factor of the first term that has it. */
typedef struct {
    int term, factor;
} common_factor;

typedef struct {
    uint64_t group;      /* of terms */
    factor_set common;   /* of the first of them */
    polynomial cofactor; /* what the common factors multiply */
    term_draft product;  /* the common factors, and last the cofactor's indices, without a tensor */
} factoring;

/* Lists the largest factors that several terms have, and gives their number. */
int factoring_candidates(const polynomial *p, common_factor *candidates, int most);
/* With `all`, whatever else the same terms have in common is taken out too. Fails past a limit. */
bool factoring_make(arena *a, const polynomial *p, common_factor candidate, bool all, factoring *f);
/* The term that stands for the group, given a tensor that equals the cofactor. */
bool factoring_product(arena *a, const factoring *f, tensor *cofactor, term *product);

#endif
