/* Where a product of sparse tensors is expected to have entries, if their patterns are independent. It follows the
 * choices of opt/storage/storage.h. */
#ifndef OPT_ALGEBRA_PATTERN_H
#define OPT_ALGEBRA_PATTERN_H

#include "opt/algebra/graph.h"

typedef struct {
    index_set listed; /* none, if it is dense */
    double share;     /* of their box */
} pattern;

#define PATTERN_DENSE ((pattern){0, 1})

pattern pattern_of_factor(const factor *f);
double pattern_entries(const term *t, pattern p);
pattern pattern_of_both(const term *t, pattern p, pattern q);
pattern pattern_of_factors(const term *t, factor_set factors);
/* Whether all patterns lie within two. One nest of more would have to list the products of the first two. */
bool pattern_is_of_two(const term *t, factor_set factors);
/* After the sum over all but the open indices. */
pattern pattern_summed(const term *t, pattern p, index_set open);
/* Those of the factors that may be infinite. */
index_set pattern_infinite_indices(const term *t, factor_set factors);
/* Gives a new tensor the pattern of these terms' sum. */
void pattern_note(tensor *sum, const polynomial *p);

#endif
