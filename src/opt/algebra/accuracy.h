/* Which rewrites keep the program's numerics. One is allowed only if the first-order bound on the result's error does
 * not grow. That holds for regrouping a product and for taking out a common factor. It does not hold in general for
 * writing a tensor into its user, which may split a difference, multiply out a square, or undo a scaling. */
#ifndef OPT_ALGEBRA_ACCURACY_H
#define OPT_ALGEBRA_ACCURACY_H

#include "opt/algebra/graph.h"

/* Whether the term is a contraction or an outer product, or scales one. Its error as written is then already a rounding
 * of its own magnitude. */
bool accuracy_is_rounded(const term *t);
/* Whether the term is 0 off a diagonal, or has a factor that was computed from such a term. */
bool accuracy_has_identity(const term *t);
/* Whether the sum's terms may be multiplied and added up apart, in any order. */
bool accuracy_may_split(const polynomial *sum);
/* Whether a constant factor is so far from 1 that it is there to bring numbers into range. */
bool accuracy_is_extreme(double constant);
/* Whether the product brings one array into range, as x / m does. Its factors must then stay together. */
bool accuracy_normalizes(const term *product, bool derived);
/* Whether the sum has a sparse term, and would be too large to compute as a dense array. */
bool accuracy_sum_is_huge(const graph *g, const polynomial *sum);

/* Records how a tensor with this definition rounds, and seals the earlier tensors that it squares or checks. */
void accuracy_note(graph *g, tensor *t, const polynomial *definition);
/* Seals the right side, and the residuals in it, if the solve checks or refines an earlier one. Gives whether it does.
 */
bool accuracy_note_solve(graph *g, tensor *matrix, tensor *right);

/* Whether `of` may be written into the user's definition. */
bool accuracy_may_substitute(graph *g, const tensor *user, const tensor *of);
/* Whether terms may cancel when it is. In a user's statement, only those of a Newton step may. */
bool accuracy_may_cancel(const tensor *user, const tensor *of);
/* Whether `of` may be written into a matrix, to find the structure of its inverse. */
bool accuracy_may_expand_matrix(const graph *g, const tensor *of);
/* Whether writing `of` into the user would multiply the terms of a sum apart. That must save computing the sum. */
bool accuracy_must_avoid(const graph *g, const tensor *user, const tensor *of);
/* Whether the sum, and one of its rounded terms, are no longer computed. */
bool accuracy_is_avoided(const tensor *sum);
/* Whether the tensor's statement must be computed exactly as it is written. */
bool accuracy_is_pinned(const tensor *t);

#endif
