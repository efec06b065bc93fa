/* solve, inverse, eigh, svd and qr of one matrix that stays spread over the ranks. In a rank's program, a first
 * exchange makes the factors, in ScaLAPACK's layout, and another for each result delivers that from them. */
#ifndef DIST_MATRIX_SPREAD_CALL_H
#define DIST_MATRIX_SPREAD_CALL_H

#include "dist/transfer.h"

typedef struct spread_call spread_call;

/* False for a batch, and for a matrix so small that one rank is done sooner. */
bool spread_call_suits(const call *c, int ranks);
const spread_call *spread_call_make(arena *a, const call *c, const post *p);

/* The array for this rank's share of the factors. */
const array *spread_call_factors(arena *a, const spread_call *s);
/* It takes the rank's box of the matrix in this layout, and never fails. */
const exchange_step *spread_call_factorizing(arena *a, const spread_call *s, const division *layout);
/* Whether both solve with one matrix, given that it is one value; `transposed` gets whether one takes its transpose. */
bool spread_call_shares_factors(const spread_call *s, const spread_call *other, bool *transposed);

typedef struct {
    int result;
    const division *layout, *sides_layout; /* of that result, and of a solve's right-hand sides */
    bool transposed;                       /* the factors are those of the matrix's transpose */
} spread_delivery;

/* It takes the factors, and in a solve the rank's box of the right-hand sides. It fails on all ranks or on none. */
const exchange_step *spread_call_delivering(arena *a, const spread_call *s, spread_delivery how);

#endif
