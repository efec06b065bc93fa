/* Where a factorization's vectors have no derivative, the run ends with an error that says why. Each function adds such
 * a test and returns the scalar of loopnest/requirement.h, or NULL on failure. */
#ifndef AD_RULES_FACTORIZATION_CHECK_H
#define AD_RULES_FACTORIZATION_CHECK_H

#include "ad/rules/factorization_text.h"
#include "ad/sensitivity.h"

/* Of a qr, whose R is X1. */
const value *factorization_check_columns(factorization_text *t);
/* Of an eigh or svd that the sweep `s` has reached, once `inner` has gone over its differential. */
const value *factorization_check_vectors(factorization_text *t, const sweep *s, const sweep *inner);

/* Which of the results of an eigh or svd has the values. */
int factorization_values(const call *c);

/* Defines the const `resolution`: the share of the largest value by which two must differ to be told apart, if they are
 * near. It is 1, so that they never are, unless the test of the vectors estimates the error that this brings. */
const char *factorization_resolution(const sweep *s, const call *c);

#endif
