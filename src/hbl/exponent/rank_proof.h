/* Decides all the subgroup inequalities at once, by the rank of one random matrix.
 *
 * Theorem. Let X_j be any a_j-by-q matrices. If the stack of the X_j (x) phi_j is injective, then for every subspace H
 * it embeds Q^q (x) H in the sum of the Q^a_j (x) phi_j(H), so q dim H <= sum_j a_j dim phi_j(H). A matrix of integers
 * that is injective modulo a prime is injective, so chance can only withhold a proof, never give a false one. */
#ifndef HBL_EXPONENT_RANK_PROOF_H
#define HBL_EXPONENT_RANK_PROOF_H

#include "hbl/exponent/matrix.h"

/* Weight j is numerators[j] / denominator. */
typedef struct {
    int64_t *numerators, denominator;
} weighting;

typedef enum { VERDICT_PROVED, VERDICT_VIOLATED, VERDICT_UNDECIDED } verdict;

/* The maps, at least one, have one domain. A violated subspace, checked exactly, goes to *witness. *work is a budget of
 * multiplications, which this lowers; the verdict is undecided if it does not last. */
verdict rank_proof(arena *a, const matrix *maps, int map_count, weighting w, int64_t *work, matrix *witness);

#endif
