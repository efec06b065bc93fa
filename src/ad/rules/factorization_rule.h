/* Derivatives through eigh, svd and qr. */
#ifndef AD_RULES_FACTORIZATION_RULE_H
#define AD_RULES_FACTORIZATION_RULE_H

#include "ad/sensitivity.h"

bool call_factorizes(const call *c);
/* Finds the tangents of all the results, or what is added to the matrix's adjoint. The sweep knows the other end. */
bool factorization_differentiate(const sweep *s, const call *c, shares *found);

#endif
