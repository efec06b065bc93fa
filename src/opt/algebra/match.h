/* Equality of terms up to the names of indices, the order of factors and their symmetries. Hashes find candidates; a
 * search proves. */
#ifndef OPT_ALGEBRA_MATCH_H
#define OPT_ALGEBRA_MATCH_H

#include "opt/algebra/term.h"

/* A one-to-one map of a pattern's indices and factors into a target's. Start from {0}. */
typedef struct {
    index_set bound, images; /* of the pattern, and of the target */
    factor_set factors;      /* of the target; those set beforehand are passed over */
    uint8_t image[TERM_MAX_INDICES];
    bool may_negate, negates; /* by antisymmetry; unless it may, a whole embedding does not */
} embedding;

/* False if that conflicts with what is bound. */
bool embedding_bind(embedding *e, int index, int image);
/* Extends the embedding to these factors of the pattern. The indices of the pattern's axes go to `outer` and its others
 * to `inner`. The search is cut off after a while, so it may miss. */
bool embedding_extend(embedding *e, const term *pattern, factor_set factors, const term *target, index_set outer,
                      index_set inner);

/* Whether the two are equal but for their coefficients, with axis a of s as axis place[a] of t. NULL keeps the order.
 */
bool match_terms(const term *s, const term *t, const uint8_t *place);
/* Likewise, but -1 if one is minus the other by antisymmetry; 0 if they differ. */
int match_terms_signed(const term *s, const term *t, const uint8_t *place);
/* Whether q is p with its axis a moved to place[a], for some places, which it gives. */
bool match_polynomials(const polynomial *p, const polynomial *q, uint8_t *place);

uint64_t hash_mix(uint64_t hash, uint64_t item);
/* Of these factors, with the open indices not summed. The same under renaming and transposition. */
uint64_t hash_product(const term *t, factor_set factors, index_set open);
uint64_t hash_polynomial(const polynomial *p);

#endif
