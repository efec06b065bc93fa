/* The adjoint of one nest: what its result's adjoint adds to those of the values that it reads. */
#ifndef AD_ADJOINT_H
#define AD_ADJOINT_H

#include "ad/expansion.h"

/* The derivative of the seeded result by each element of a value. */
typedef struct {
    const value *stored;    /* or NULL, if every element is `uniform` */
    double uniform;         /* 0 means that the value has no influence */
    const value *per_point; /* what each point of the value's nest gets, if that had to be stored */
} adjoint;

/* Nests that add up to the adjoint of a value. Their left sides name that value for now. */
typedef struct {
    int count;
    nest **nests;
} increments;

bool adjoint_is_zero(const adjoint *d);
/* The adjoint's element at these subscripts. */
const expr *adjoint_read(arena *a, const adjoint *d, nest *draft, affine *subscripts);
/* Adds the increments that `v` gets from a nest that reads it or has it as its base. */
bool adjoint_of_nest(expansion *x, const nest *n, adjoint *of_result, const value *v, increments *sum);

#endif
